#!/usr/bin/env bash
# Every row of docs/performance.md. About two hours and 40 GB on two cores.
set -euo pipefail
gallery=${1:?usage: make bench GALLERY=FOLDER QUERIES=FOLDER} queries=${2:?QUERIES is not set} work=$3
real=$work/gallery asked=$work/queries

leafindex ingest "$gallery" --index "$real"
leafindex ingest "$queries" --index "$asked"
leafindex ingest "$gallery" --index "$work/fast" --profile fast
rm -rf "$work/hasty" && cp -r "$real" "$work/hasty"
leafindex configure least_stops=0.85 --index "$work/hasty"
python -m benchmarks.identify "$real" "$queries" "$work/hasty" "$work/fast"
python -m benchmarks.ingest "$gallery"
python -m benchmarks.ingest "$gallery" fast
python -m benchmarks.sdepr "$gallery"
python -m benchmarks.local_matching "$real" "$asked"
python -m benchmarks.l1_search "$real" "$asked"
python -m benchmarks.scale "$real" "$asked" "$work" 10000 100000
python -m benchmarks.scale "$real" "$asked" "$work" 100000 1000000 --light --plot "$work/scale.png"
image=$(find "$queries" -iname '*.jpg' -print -quit)
python -m benchmarks.commands "$image" "$real" "$work/standard-100000" "$work/light-1000000"
python -m benchmarks.insert "$real" "$work/standard-10000" "$work/standard-100000"
python -m benchmarks.redis_memory "$work/standard-100000"
python -m benchmarks.http_latency "$real" "$queries" "$queries"
