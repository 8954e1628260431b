"""Ingest: describe what is new, and commit it batch by batch, so that an interruption loses seconds."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from leafindex.errors import BadInputError
from leafindex.ingest.driver import Extraction
from leafindex.records import Record, printable
from leafindex.sources.part import Part
from leafindex.sources.paths import INSIDE
from leafindex.store.edits import Outcome, add_images
from leafindex.store.store import Store


@dataclass
class IngestReport:
    added: int = 0
    updated: int = 0
    """Known images whose fields changed."""
    unchanged: int = 0
    removed: int = 0
    """Images that were skipped because they were removed earlier."""
    outdated: int = 0
    """Of the unchanged: those whose source now says something else, which `update` would apply."""
    unlabelled: int = 0
    """Of the added."""
    rejections: list[BadInputError] = field(default_factory=list)
    conflicts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By id, the labels that one image came under."""
    seen: int = 0
    """Inputs dealt with so far, committed or not."""

    @property
    def rejected(self) -> int:
        return len(self.rejections)

    def count(self, outcome: Outcome, record: Record) -> None:
        self.added += outcome == "added"
        self.updated += outcome == "updated"
        self.unchanged += outcome in ("unchanged", "outdated")
        self.outdated += outcome == "outdated"
        self.removed += outcome == "removed"
        self.unlabelled += outcome == "added" and record.label is None
        if record.conflict:
            self.conflicts[record.id] = record.conflict

    def counts(self) -> dict[str, int]:
        names = ("added", "updated", "unchanged", "removed", "rejected")
        return {name: getattr(self, name) for name in names} | {"conflicts": len(self.conflicts)}


Progress = Callable[[IngestReport], None]


class NewImages:
    """Selects the images that the index has never held."""

    folder = "segments"

    def __init__(self, store: Store) -> None:
        self._store, self.generation = store, store.catalogue.state.generation

    def unread(self, listed: Record) -> Record | None:
        id = self._store.catalogue.id_from(listed.source, listed.origins[0].stamp)
        return listed.model_copy(update={"id": id}) if id else None

    def to_describe(self, read: Record) -> Record | None:
        catalogue = self._store.catalogue
        known = catalogue.find(read.id) is not None or read.id in catalogue.state.removed
        return None if known else read


def ingest_parts(
    store: Store,
    parts: Iterable[Part],
    extraction: Extraction,
    *,
    update: bool,
    progress: Progress | None,
) -> IngestReport:
    report, finished = IngestReport(), store.refresh().state.finished
    images: Counter[str] = Counter()

    def tick(items: int) -> None:
        report.seen += items
        if progress:
            progress(report)

    def unfinished() -> Iterator[Part]:
        for part in parts:
            if part.digest in finished and not update:
                report.unchanged += finished[part.digest]
                tick(finished[part.digest])
            else:
                yield part

    with closing(extraction(unfinished(), NewImages(store), tick)) as batches:
        for batch in batches:
            report.rejections += batch.rejections
            for records in (batch.seen_again, *(one.records for one in batch.written)):
                images.update(
                    one.source.partition(INSIDE)[0] for one in records if INSIDE in one.source
                )
            broken = {error.source for error in report.rejections} if batch.ended else ()
            done = {
                part.digest: images[printable(part.name)]
                for part in batch.ended
                if part.digest and part.digest not in finished and part.name not in broken
            }
            for result in add_images(
                store, batch.written, batch.seen_again, overwrite=update, finished=done
            ):
                report.count(*result)
    return report
