"""Commit harvests as they come, so that an interrupted ingest loses seconds of work."""

from collections.abc import Iterable

from leafindex.ingest.describing import Harvest
from leafindex.ingest.report import IngestReport
from leafindex.store.edits import add_images
from leafindex.store.store import Store


def commit_harvests(
    store: Store, harvests: Iterable[Harvest], report: IngestReport, *, update: bool
) -> None:
    for harvest in harvests:
        report.rejections += harvest.rejections
        for result in add_images(store, harvest.written, harvest.seen_again, overwrite=update):
            report.count(*result)
