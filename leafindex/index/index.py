"""Everything a program does with an index. docs/python.md is the manual."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from leafindex.blobs.files import absolute
from leafindex.coordinator.answers import Identification, LabelCheck, SearchResult
from leafindex.coordinator.identify import identify
from leafindex.coordinator.search import search
from leafindex.errors import UsageError
from leafindex.images.inputs import ImageInput
from leafindex.index.checking import check_own, check_visitors
from leafindex.index.engine import Engine
from leafindex.index.exporting import export
from leafindex.index.maintenance import Compaction, compact, reindex
from leafindex.index.reading import named_bytes
from leafindex.index.taxa import Taxon, taxa
from leafindex.index.visitors import Rejected, fail, visitors
from leafindex.ingest.report import IngestReport, Progress
from leafindex.ingest.single import add_one
from leafindex.records import Kind, Record, image_id, parse_details, printable
from leafindex.sources.collection import Collection
from leafindex.store.aliases import read_aliases, rename_labels
from leafindex.store.catalogue import Catalogue, Ordinals, Where
from leafindex.store.edits import change_records, remove_images, restore_images
from leafindex.store.segments import THUMBNAIL
from leafindex.store.state import FORMAT_VERSION
from leafindex.store.verify import problems

MAX_TOP = 1000


@dataclass(frozen=True)
class Info:
    images: int
    labels: int
    unlabelled: int
    """Images that are searchable but do not vote, conflicts included."""
    removed: int
    profile: str
    channels: list[str]
    format_version: int
    commit: int


class Index:
    """Safe to share between threads. Several processes may read and write one index at once."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for background work. Every acknowledged write is durable without it."""
        self.engine.close()

    def __len__(self) -> int:
        return self.engine.catalogue().count

    def identify(
        self,
        image: ImageInput | Sequence[ImageInput],
        *,
        top: int = 5,
        kind: Kind | None = None,
        channels: Sequence[str] | None = None,
        where: Where | None = None,
    ) -> Identification:
        """Which plant is this? Pass a list for several images of one plant."""
        _check_query(top, kind)
        images: Sequence[Any] = image if isinstance(image, list | tuple) else [image]
        if not images:
            raise UsageError("identify needs at least one image")
        snapshot = self.engine.snapshot()
        subjects = [self.engine.subject(snapshot, one, kind) for one in images]
        return identify(snapshot, subjects, snapshot.voters(where), top=top, channels=channels)

    def search(
        self,
        image: ImageInput,
        *,
        top: int = 10,
        kind: Kind | None = None,
        channels: Sequence[str] | None = None,
        where: Where | None = None,
    ) -> SearchResult:
        """Which images are like this one?"""
        _check_query(top, kind)
        snapshot = self.engine.snapshot()
        subject = self.engine.subject(snapshot, image, kind)
        return search(
            snapshot, subject, snapshot.catalogue.matching(where), top=top, channels=channels
        )

    def check(
        self,
        source: str | os.PathLike[str] | Collection | None = None,
        *,
        group_by: str | None = None,
        where: Where | None = None,
        rejected: Rejected = fail,
    ) -> Iterator[LabelCheck]:
        """Does the evidence agree with each claimed label: the source's, or else the index's own?

        `where` picks the images to check. `rejected` is told of bad files; by default they raise.
        """
        if source is None:
            return check_own(self.engine.population(), group_by, where)
        snapshot = self.engine.snapshot()
        items = self.collection(source, **({"where": where} if where else {})).items()
        return check_visitors(
            snapshot, visitors(self.engine, snapshot, items, rejected), group_by, rejected
        )

    def ingest(
        self,
        *sources: str | os.PathLike[str] | Collection,
        update: bool = False,
        progress: Progress | None = None,
        **options: Any,
    ) -> IngestReport:
        """Add every new image of the sources. `options` are those of `Collection`.

        With `update`, what the sources now say of known images replaces what was stored.
        """
        finished = () if update else self.engine.store.refresh().state.finished
        parts = self.collection(*sources, **options).parts(finished)
        return self.engine.ingest(parts, update=update, progress=progress)

    def collection(
        self, *sources: str | os.PathLike[str] | Collection, **options: Any
    ) -> Collection:
        """The sources as this index reads them, which is with its aliases."""
        collection, aliases = Collection.of(sources, **options), self.aliases()
        return replace(collection, aliases={**collection.aliases, **aliases})

    def add(self, image: ImageInput, **fields: Any) -> Record:
        """Add one image, durably, keeping its original. `fields` are a record's, or your own."""
        name, data = named_bytes(image)
        source = printable(absolute(image)) if isinstance(image, str | os.PathLike) else "upload"
        record = Record.new(image_id(data), parse_details(fields, name), source)
        record = record.under_names(self.aliases())
        stored, _ = add_one(self.engine.store, self.engine.extractor, record, data)
        self.engine.wrote()
        return stored

    def get(self, id: str) -> Record:
        """By id or external id, as wherever an id is asked for."""
        catalogue = self.engine.catalogue()
        return catalogue.records([catalogue.resolve(id)])[0]

    def records(self, where: Where | None = None) -> Iterator[Record]:
        """In the order they were added."""
        catalogue = self.engine.catalogue()
        return catalogue.iterate(np.flatnonzero(catalogue.matching(where)))

    def labels(self) -> dict[str, int]:
        """How many images each label has."""
        return dict(sorted(self.engine.catalogue().counts("label").items()))

    def taxa(self, labels: Sequence[str] | None = None) -> list[Taxon]:
        """The genus, family, common names and taxon ids that most of each label's images give."""
        return taxa(self.engine.catalogue(), labels)

    def thumbnail(self, id: str) -> bytes:
        """A JPEG of at most 320 pixels a side, with no metadata."""
        catalogue = self.engine.catalogue()
        return catalogue.cells([catalogue.resolve(id)], [THUMBNAIL])[0][THUMBNAIL] or b""

    def relabel(self, id: str, label: str | None) -> Record:
        """Set a label that no later ingest undoes. This also settles a conflict."""
        cleaned = parse_details({"label": label}, id).label
        return self.edit(id, lambda record: record.with_label(cleaned))

    def rename(self, names: Mapping[str, str]) -> dict[str, int]:
        """Rename or merge labels in one commit; returns how many images each old name had.

        The old names stay as aliases: images that arrive under one get the new name.
        """
        cleaned = {_label(old): _label(new) for old, new in names.items()}
        counts = rename_labels(
            self.engine.store, {old: new for old, new in cleaned.items() if old != new}
        )
        self.engine.wrote()
        return counts

    def aliases(self) -> dict[str, str]:
        """Old labels to new, from every `rename` so far."""
        return read_aliases(self.engine.catalogue())

    def export(
        self, path: str | os.PathLike[str], *, vectors: bool = False, where: Where | None = None
    ) -> int:
        """Write records to a .parquet, .csv or .xlsx file; returns how many."""
        catalogue = self.engine.catalogue()
        ordinals = np.flatnonzero(catalogue.matching(where))
        export(catalogue, ordinals, Path(path).expanduser(), vectors=vectors)
        return len(ordinals)

    def edit(self, id: str, change: Callable[[Record], Record]) -> Record:
        """Replace a record with what `change` makes of it, which may be called more than once."""
        (record,) = change_records(self.engine.store, _selection([id], None), change)
        self.engine.wrote()
        return record

    def remove(self, *ids: str, where: Where | None = None, dry_run: bool = False) -> list[Record]:
        """Hide images at once, all or none. No ingest brings them back; `restore` does."""
        if bool(ids) == bool(where):
            raise UsageError("name the images to remove either by id or by a filter")
        select = _selection(ids, where)
        if dry_run:
            catalogue = self.engine.catalogue()
            return catalogue.records(select(catalogue))
        records = remove_images(self.engine.store, select)
        self.engine.wrote()
        return records

    def restore(self, *ids: str) -> list[Record]:
        """Undo removals. Returns those that are back; the others were erased, and can be added again."""
        catalogue = restore_images(self.engine.store, ids)
        self.engine.wrote()
        return catalogue.records([at for id in ids if (at := catalogue.find(id)) is not None])

    def compact(self, *, purge: bool = False) -> Compaction:
        """Merge small segments and erase removed images.

        Replaced files are deleted by a compaction an hour or more later or, with `purge`, at once.
        """
        return compact(self.engine, purge=purge)

    def reindex(
        self,
        *moved_to: str | os.PathLike[str],
        profile: str | Path | None = None,
        fit_hash: bool = False,
        allow_private: bool = False,
        progress: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Describe every image again from its source, then switch in one commit."""
        elsewhere = Collection.of(moved_to, allow_private=allow_private) if moved_to else None
        reindex(
            self.engine,
            elsewhere,
            profile=profile,
            fit_hash=fit_hash,
            allow_private=allow_private,
            progress=progress,
        )

    def verify(self) -> list[str]:
        """Read the whole index. Returns what is wrong with it, which should be nothing."""
        return list(problems(self.engine.store.refresh()))

    def info(self) -> Info:
        catalogue = self.engine.catalogue()
        state, labels = catalogue.state, catalogue.counts("label")
        profile = state.generation.profile
        return Info(
            images=catalogue.count,
            labels=len(labels),
            unlabelled=catalogue.count - sum(labels.values()),
            removed=len(state.removed),
            profile=profile["name"],
            channels=list(dict.fromkeys(channel["use"] for channel in profile["channels"])),
            format_version=FORMAT_VERSION,
            commit=state.commit,
        )


def _label(text: str) -> str:
    if label := parse_details({"label": text}, "a label").label:
        return label
    raise UsageError("a label cannot be renamed from or to a blank")


def _selection(ids: Sequence[str], where: Where | None) -> Callable[[Catalogue], Ordinals]:
    if where:
        return lambda catalogue: np.flatnonzero(catalogue.matching(where))
    return lambda catalogue: list(dict.fromkeys(map(catalogue.resolve, ids)))


def _check_query(top: int, kind: str | None) -> None:
    if not 1 <= top <= MAX_TOP:
        raise UsageError(f"top must be between 1 and {MAX_TOP}")
    if kind not in (None, *get_args(Kind)):
        raise UsageError(f"unknown kind {kind!r}: use one of {', '.join(get_args(Kind))}")
