#!/bin/sh
# Makes .venv with the Python of .python-version, whatever `python3` is. $PYTHON names one to use.
set -eu
cd "$(dirname "$0")"
read -r wanted <.python-version

fits() {
  "$1" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$wanted')" 2>/dev/null
}

fits .venv/bin/python && [ -x .venv/bin/pip ] && exit 0
for python in "${PYTHON:-}" "python$wanted" python3 "$(uv python find --system "$wanted" 2>/dev/null)"; do
  fits "$python" && exec "$python" -m venv --clear .venv
done
cat >&2 <<END
leafindex needs Python $wanted, and none was found: Ray and ONNX Runtime have no build for a later one.
Get it with \`uv python install $wanted\`, \`pyenv install $wanted\` or your system's package manager, and
run this again. If it is installed but not on the PATH, add PYTHON=/path/to/python$wanted.
END
exit 1
