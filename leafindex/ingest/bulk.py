"""Commit harvests as they come, so that an interrupted ingest loses seconds of work."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

from leafindex.errors import BadInputError
from leafindex.ingest.describing import Finished, Harvest
from leafindex.ingest.report import IngestReport, Progress
from leafindex.sources.part import Item, Part
from leafindex.store.edits import add_images
from leafindex.store.state import Generation
from leafindex.store.store import Store

Harvester = Callable[[Iterable[Part], Callable[[int], None], Generation | None], Generator[Harvest]]
"""Describes parts, here or on a cluster, and says how many more inputs it has dealt with.

The last argument is `Describer.successor`.
"""


def ingest_parts(
    store: Store,
    parts: Iterable[Part],
    harvester: Harvester,
    *,
    update: bool,
    progress: Progress | None,
) -> IngestReport:
    report, finished = IngestReport(), store.refresh().state.finished

    def tick(inputs: int) -> None:
        report.seen += inputs
        if progress:
            progress(report)

    def unfinished() -> Iterator[Part]:
        for part in parts:
            if part.digest in finished and not update:
                report.unchanged += finished[part.digest]
                tick(finished[part.digest])
            else:
                yield part

    with closing(harvester(unfinished(), tick, None)) as harvests:
        for harvest in harvests:
            report.rejections += harvest.rejections
            done = {
                digest: count
                for digest, count in harvest.finished.items()
                if digest not in finished
            }
            for result in add_images(
                store, harvest.written, harvest.seen_again, overwrite=update, finished=done
            ):
                report.count(*result)
    return report


def inputs_of(part: Part) -> Iterator[Item | BadInputError | Finished]:
    """Its items and then, if it is an archive that could be read to its end, a note of that."""
    images, whole = 0, True
    for item in part.items():
        images += isinstance(item, Item)
        whole = whole and not (isinstance(item, BadInputError) and item.source == part.name)
        yield item
    if part.digest and whole:
        yield Finished(part.digest, images)
