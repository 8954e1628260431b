#!/usr/bin/env bash
# Puts redis-server and SeaweedFS in .services/, from conda-forge. With --browser, installs Chromium too.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -x .services/bin/weed ] || [ ! -x .services/bin/redis-server ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Install micromamba (or mamba, or conda): it fetches redis-server and SeaweedFS." >&2
    exit 1
  }
  # SeaweedFS before 4.18 let several racing creators of one key win.
  "$conda" create --yes --quiet --prefix "$PWD/.services" --override-channels --channel conda-forge \
    redis-server 'seaweedfs>=4.18'
fi

if [ "${1:-}" = --browser ] && ! command -v chromium >/dev/null; then
  command -v apt-get >/dev/null || {
    echo "Put chromium on the PATH: the web page's tests drive it." >&2
    exit 1
  }
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update --quiet --quiet
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --quiet chromium
fi
