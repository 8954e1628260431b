"""What a freshly built hash table costs in Redis, as it is after a compaction.

python -m benchmarks.redis_memory INDEX
"""

import sys
import tempfile
import time
from pathlib import Path

import redis

import leafindex
from cluster.services import redis_server

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        redis_server(Path(scratch)) as (url, _),
        leafindex.open(sys.argv[1], redis=url) as index,
    ):
        start = time.perf_counter()
        images = index._snapshots.snapshot().catalogue.count
        seconds, used = time.perf_counter() - start, redis.Redis.from_url(url).info()["used_memory"]
        print(
            f"Redis: {used / images:.0f} bytes an image for {images} images, built in {seconds:.0f} s"
        )
