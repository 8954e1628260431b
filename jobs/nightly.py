"""The nightly job: ingest what is new, compact, refit, and report.

    ray job submit --working-dir jobs -- python nightly.py s3://bucket/shards

A source is anything that `leafindex ingest` takes, such as a prefix or a table of the day's objects.
The report is one line of JSON. The exit status is 0 even if some images were rejected, since running
the job again would not help them.
"""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import leafindex
from leafindex.cli.app import run
from leafindex.cli.options import GpuShare, IndexUri, RayAddress, RedisUrls, Workers

_MOST_NAMED = 1000

# Some releases of Typer print a traceback's variables, and with them Redis's password.
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def nightly(
    sources: list[str],
    index: IndexUri,
    metadata: str | None = None,
    profile: str | None = None,
    report: Annotated[Path | None, typer.Option(help="Also write the report here.")] = None,
    redis: RedisUrls = None,
    ray: RayAddress = "auto",
    workers: Workers = None,
    gpu_share: GpuShare = 1.0,
) -> None:
    started = time.monotonic()
    with leafindex.open(
        index,
        create=True,
        profile=profile,
        redis=redis,
        ray=ray,
        workers=workers,
        gpu_share=gpu_share,
    ) as opened:
        ingested = opened.ingest(*sources, metadata=metadata)  # refits, if anything changed
        summary = {
            **ingested.counts(),
            "rejections": [str(error) for error in ingested.rejections[:_MOST_NAMED]],
            "conflicting": dict(list(ingested.conflicts.items())[:_MOST_NAMED]),
            "compaction": asdict(opened.compact()),
            "index": asdict(opened.info()),
            "seconds": round(time.monotonic() - started, 1),
        }
    print(line := json.dumps(summary))
    if report:
        report.write_text(line + "\n")


if __name__ == "__main__":
    run(app, job=True)
