"""Ingest: describe what is new, and commit it batch by batch, so that an interruption loses seconds."""

import json
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from leafindex.errors import BadInputError
from leafindex.ingest.driver import ExtractedBatch, Extraction
from leafindex.ingest.merging import Merger, Outcome
from leafindex.records import Record, printable
from leafindex.sources.part import Part
from leafindex.sources.paths import INSIDE, is_web
from leafindex.store.claims import first_seen
from leafindex.store.edits import archive_name
from leafindex.store.removal import restore_images
from leafindex.store.sealed import read_sealed, write_sealed
from leafindex.store.state import Commit, FinishedArchive
from leafindex.store.store import Store

_RECENT_DOWNLOADS = 100_000


@dataclass
class IngestReport:
    added: int = 0
    updated: int = 0
    """Known images whose fields, place or claims changed."""
    unchanged: int = 0
    removed: int = 0
    """Images that were skipped because they were removed earlier."""
    moved: int = 0
    """Of the updated: those whose old file is gone."""
    overruled: int = 0
    """Of the updated: those whose new label is outranked by a curator's or a table's."""
    outdated: int = 0
    """Of the unchanged: those whose source now says something else, which `update` would apply."""
    unlabelled: int = 0
    """Of the added."""
    replaced: list[tuple[Record, Record]] = field(default_factory=list)
    """Each an image whose file now holds another, and that other. The first can be restored."""
    rejections: list[BadInputError] = field(default_factory=list)
    conflicts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By id, the labels that one image came under."""
    seen: int = 0
    """Inputs dealt with so far, committed or not."""

    @property
    def rejected(self) -> int:
        return len(self.rejections)

    def count(self, outcome: Outcome, labelled: bool, times: int = 1) -> None:
        totals = {"moved": "updated", "overruled": "updated", "outdated": "unchanged"}
        unlabelled = "unlabelled" if outcome == "added" and not labelled else None
        for name in filter(None, (outcome, totals.get(outcome), unlabelled)):
            setattr(self, name, getattr(self, name) + times)

    def note_conflict(self, record: Record) -> None:
        self.conflicts.pop(record.id, None)
        if record.conflict:
            self.conflicts[record.id] = record.conflict

    def counts(self) -> dict[str, int]:
        names = ("added", "updated", "unchanged", "removed", "rejected", "moved")
        lists = {"replaced": len(self.replaced), "conflicts": len(self.conflicts)}
        return {name: getattr(self, name) for name in names} | lists


Progress = Callable[[IngestReport], None]


class Ingest:
    """One run, and the selection for its extraction: the images that the index does not hold."""

    folder = "segments"

    def __init__(self, store: Store, *, update: bool, progress: Progress | None) -> None:
        self.store, self._update, self._progress = store, update, progress
        self._start = store.refresh().state
        self.generation = self._start.generation
        self._report, self._merger = IngestReport(), Merger(store, overwrite=update)
        self._outcomes: defaultdict[str, Counter[Outcome]] = defaultdict(Counter)
        """By archive."""
        self._downloads: OrderedDict[str, list[tuple[Outcome, bool]]] = OrderedDict()

    def unread(self, listed: Record) -> Record | None:
        catalogue = self.store.catalogue
        for ordinal, stamp in catalogue.seen_at(listed.source).items():
            id = catalogue.id_of(ordinal)
            if stamp == listed.origins[0].stamp and (
                catalogue.alive[ordinal] or catalogue.state.tombstone(id).reason != "placeholder"
            ):
                return listed.model_copy(update={"id": id})
        return None

    def to_describe(self, read: Record) -> Record | None:
        catalogue = self.store.catalogue
        if (ordinal := catalogue.state.removed.get(read.id)) is None:
            return first_seen(read) if catalogue.find(read.id) is None else None
        erased = catalogue.described[ordinal] < 0
        if erased and catalogue.state.tombstone(read.id).reason == "replaced":
            restore_images(self.store, [read.id], None, lambda *_: None)
            return first_seen(read)
        return None

    def run(self, parts: Iterable[Part], extraction: Extraction) -> IngestReport:
        with closing(extraction(self._unfinished(parts), self, self._tick)) as batches:
            for batch in batches:
                self._commit(batch)
        self._settle([])
        return self._report

    def _tick(self, items: int) -> None:
        self._report.seen += items
        if self._progress:
            self._progress(self._report)

    def _unfinished(self, parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            mark = None if self._update else self._start.finished.get(part.digest or "")
            if mark is None:
                yield part
                continue
            if isinstance(mark, int):
                mark = FinishedArchive(name="", unchanged=mark, removed=0)
            rejections = (
                json.loads(read_sealed(self.store.blobs, mark.rejections))
                if mark.rejections
                else []
            )
            self._report.unchanged += mark.unchanged
            self._report.removed += mark.removed
            self._report.rejections += (BadInputError(*one) for one in rejections)
            self._tick(mark.unchanged + mark.removed + len(rejections))

    def _commit(self, batch: ExtractedBatch) -> None:
        self._report.rejections += batch.rejections
        for outcome, source, record in self._merger.commit(batch.written, batch.seen_again):
            if outcome == "placeholder":
                self._reject_placeholder(record)
            else:
                self._report.count(outcome, bool(record.label))
                self._report.note_conflict(record)
                if is_web(source):
                    self._note_download(record.id, outcome, bool(record.label))
                self._outcomes[source.rpartition(INSIDE)[0]][outcome] += 1
        if archives := [part for part in batch.ended if part.digest]:
            self._finish(archives)

    def _reject_placeholder(self, record: Record) -> None:
        """The first few URLs that gave this picture had been counted as images."""
        report = self._report
        reason = (
            "many URLs gave this same picture, so it is taken for a server's placeholder and is tried "
            f"again next time. If it is a leaf, run `leafindex restore {record.id}`"
        )
        report.rejections += (BadInputError(origin.source, reason) for origin in record.origins)
        report.conflicts.pop(record.id, None)
        for outcome, labelled in self._downloads.pop(record.id, ()):
            report.count(outcome, labelled, -1)

    def _note_download(self, id: str, outcome: Outcome, labelled: bool) -> None:
        self._downloads.setdefault(id, []).append((outcome, labelled))
        if len(self._downloads) > _RECENT_DOWNLOADS:
            self._downloads.popitem(last=False)

    def _settle(self, archives: list[str]) -> None:
        replaced, settled = self._merger.settle(archives)
        self._report.replaced += replaced
        for record in settled:
            self._report.note_conflict(record)

    def _finish(self, archives: list[Part]) -> None:
        """Mark those that were read to their end, with what a second reading would report."""
        rejected = defaultdict(list)
        for error in self._report.rejections:
            rejected[printable(error.source).rsplit(INSIDE, 1)[0]].append(
                (error.source, error.reason)
            )
        whole = [one for one in archives if one.name not in dict(rejected[printable(one.name)])]
        self._settle([printable(part.name) for part in whole])
        marks: dict[str, FinishedArchive | int] = {}
        for part in whole:
            name = printable(part.name)
            outcomes, text = (
                self._outcomes.pop(name, Counter()),
                json.dumps(rejected[name]).encode(),
            )
            marks[str(part.digest)] = FinishedArchive(
                name=archive_name(name),
                unchanged=outcomes.total() - outcomes["removed"],
                removed=outcomes["removed"],
                rejections=write_sealed(self.store.blobs, "rejections", ".json", text)
                if rejected[name]
                else None,
            )
        if not marks.items() <= self.store.catalogue.state.finished.items():
            self.store.commit(lambda _: Commit(finished=marks))
