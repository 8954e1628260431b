"""Everything a program does with an index. docs/python.md is the manual."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from leafindex.blobs.files import absolute
from leafindex.coordinator.answers import Identification, LabelCheck, SearchResult
from leafindex.coordinator.identify import identify
from leafindex.coordinator.search import search
from leafindex.coordinator.snapshot import Backends, SnapshotLoader, stored_profile
from leafindex.curate.arrival import Contribution
from leafindex.curate.check import check_external, check_own
from leafindex.curate.duplicates import Duplicate, find_duplicates
from leafindex.curate.explain import Figure, explain
from leafindex.curate.external import ExternalImage, external_images
from leafindex.curate.review import held_records, review_all
from leafindex.errors import BadInputError, LeafIndexError, UsageError
from leafindex.fit.cross_validation import CrossValidation
from leafindex.images.inputs import ImageInput, NamedImage, input_name
from leafindex.index import browsing
from leafindex.index.exporting import export
from leafindex.index.queries import Queries, Timer, named_bytes, named_picture, practice_leaf
from leafindex.index.writer import Compaction, Writer
from leafindex.ingest.bulk import IngestReport, Progress
from leafindex.ingest.contribution import (
    CURATOR,
    UPLOAD,
    Contributor,
    add_one,
    edited,
    relabel_rows,
)
from leafindex.ingest.driver import Extraction
from leafindex.ingest.generation import Extractors, pin_code
from leafindex.records import UNCHECKED, Kind, Record, clean_label, parse_details, printable
from leafindex.sources.collection import Collection
from leafindex.sources.labels.renames import read_labels
from leafindex.sources.part import Item
from leafindex.store.aliases import read_aliases, rename_labels
from leafindex.store.catalogue import Catalogue, Ordinals, Where
from leafindex.store.edits import Select, change_records
from leafindex.store.history import Event, history
from leafindex.store.log import commit_key
from leafindex.store.removal import Removal, removals, remove_images, restore_images
from leafindex.store.state import Action
from leafindex.store.store import Store
from leafindex.support.parallel import Rejected, fail

Images = Iterable[ImageInput | BadInputError]
MAX_TOP = 1000


class Index:
    """Safe to share between threads. Several processes may read and write one index at once."""

    def __init__(
        self, store: Store, backends: Backends, extractors: Extractors, cluster: Extraction | None
    ) -> None:
        self._store, self._extractors, self._queries = store, extractors, Queries(extractors)
        self._snapshots = SnapshotLoader(store, backends)
        self._writer = Writer(store, self._snapshots, extractors, cluster)
        self.uri, self.threads = store.blobs.uri, extractors.runtime.threads

    @property
    def device(self) -> str:
        return self._extractors.runtime.device

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for background work. Every acknowledged write is durable without it."""
        self._writer.refitter.wait()
        self._snapshots.close()

    def __len__(self) -> int:
        return self._snapshots.catalogue().count

    def identify(
        self,
        image: ImageInput | Sequence[ImageInput],
        *,
        top: int = 5,
        kind: Kind | None = None,
        channels: Sequence[str] | None = None,
        where: Where | None = None,
        rejected: Rejected = fail,
    ) -> Identification:
        """Which plant is this? Pass a list for several images of one plant."""
        _check_query(top, kind)
        given: Sequence[Any] = image if isinstance(image, list | tuple) else [image]
        if not given:
            raise UsageError("identify needs at least one image")
        snapshot, images = self._snapshots.snapshot(), []
        with self._queries.running(), self._queries.timed("match"):
            for one in given:
                try:
                    images.append(self._queries.image(snapshot, one, kind))
                except BadInputError as error:
                    rejected(error)
            return identify(snapshot, images, snapshot.voters(where), top=top, channels=channels)

    def identify_each(
        self, images: Images, *, rejected: Rejected = fail, **options: Any
    ) -> Iterator[Identification]:
        """An answer for each image, in order, using every core. `options` are those of `identify`.

        `rejected` is told of bad files, which get no answer; by default they raise.
        """
        return self._queries.each(partial(self.identify, **options), images, rejected)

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
        snapshot = self._snapshots.snapshot()
        with self._queries.running(), self._queries.timed("match"):
            query = self._queries.image(snapshot, image, kind)
            allowed = snapshot.catalogue.matching(where)
            return search(snapshot, query, allowed, top=top, channels=channels)

    def search_each(
        self, images: Images, *, rejected: Rejected = fail, **options: Any
    ) -> Iterator[SearchResult]:
        """As `identify_each` is to `identify`."""
        return self._queries.each(partial(self.search, **options), images, rejected)

    def embed(
        self,
        images: Images,
        *,
        kind: Kind | None = None,
        channels: Sequence[str] | None = None,
        rejected: Rejected = fail,
    ) -> Iterator[dict[str, NDArray[np.float32]]]:
        """Each image's vectors by space, as `export` gives those of stored ones. Nothing is added."""
        _check_query(1, kind)
        snapshot = self._snapshots.snapshot()
        chosen = [
            one for one in snapshot.profile.select(channels) if one is not snapshot.profile.local
        ]

        def vectors(image: ImageInput) -> dict[str, NDArray[np.float32]]:
            with self._queries.running():
                found = self._queries.image(snapshot, image, kind).descriptors(chosen)
            return {key: vector.astype(np.float32) for key, vector in found.items()}

        return self._queries.each(vectors, images, rejected)

    def explain(
        self, image: ImageInput, id: str, *, kind: Kind | None = None
    ) -> tuple[Figure, Figure]:
        """The outlines of this image and of a stored one, and the local features that agree."""
        _check_query(1, kind)
        snapshot = self._snapshots.snapshot()
        extractor = self._extractors.of(snapshot.catalogue.state.generation)
        return explain(snapshot, extractor, named_picture(image, kind)[1], id)

    def duplicates(self, progress: Callable[[int], None] = lambda _: None) -> Iterator[Duplicate]:
        """Each pair of images that show the same leaf."""
        return find_duplicates(self._snapshots.snapshot(), self.threads, progress)

    def review(
        self, progress: Callable[[float], None] = lambda _: None
    ) -> Iterator[Record | Duplicate | LabelCheck]:
        """What is held, copies, and doubtful labels, for a curator. `progress` goes from 0 to 1."""
        return review_all(self.cross_validation(), progress)

    def held(self) -> Iterator[Record]:
        """Contributions whose labels do not count until a curator sets or confirms them."""
        return held_records(self._snapshots.catalogue())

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
            return check_own(self.cross_validation(), group_by, where)
        items = self.collection(source, **({"where": where} if where else {})).items()
        snapshot = self._snapshots.snapshot()
        images = external_images(self._extractors, snapshot, items, rejected)
        return check_external(snapshot, images, group_by, rejected)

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
        finished = () if update else self._store.refresh().state.finished
        parts = self.collection(*sources, **options).parts(finished)
        return self._writer.ingest(parts, update=update, progress=progress)

    def collection(
        self, *sources: str | os.PathLike[str] | Collection, **options: Any
    ) -> Collection:
        """The sources as this index reads them, which is with its aliases."""
        collection, aliases = Collection.of(sources, **options), self.aliases()
        return replace(collection, aliases={**collection.aliases, **aliases})

    def add(self, image: ImageInput, **fields: Any) -> Record:
        """Add one image, durably, keeping its original. `fields` are a record's, or your own."""
        return self._writer.added(self._add(image, fields, CURATOR, serial=False)).record

    def contribute(
        self, image: ImageInput, fields: Mapping[str, Any], *, by: Contributor = CURATOR
    ) -> Contribution:
        """`add` for someone else, on one core. The reply says what the index makes of the image."""
        with self._queries.timed("insert"):
            added = self._add(image, fields, by, serial=True)
        name, sent = printable(input_name(image)), parse_details(fields, added.record.id).label
        with self._queries.timed("vet"):
            return self._writer.added(added, name, sent, None if by.curates else by.name)

    def get(self, id: str) -> Record:
        """By id or external id, as wherever an id is asked for."""
        catalogue = self._snapshots.catalogue()
        return catalogue.records([catalogue.resolve(id)])[0]

    def records(self, where: Where | None = None) -> Iterator[Record]:
        """In the order they were added."""
        catalogue = self._snapshots.catalogue()
        return catalogue.iterate(np.flatnonzero(catalogue.matching(where)))

    def page(
        self,
        where: Where | None = None,
        *,
        ids: Sequence[str] = (),
        limit: int = 100,
        before: int | None = None,
    ) -> browsing.Page:
        """Some records, newest first. With `ids`, only those of them that the index holds."""
        return browsing.page(self._snapshots.catalogue(), where, ids, limit, before)

    def get_each(self, ids: Iterable[str]) -> dict[str, Record]:
        """By id, the records of those that the index still holds."""
        catalogue = self._snapshots.catalogue()
        ordinals = [at for id in ids if (at := catalogue.find(id)) is not None]
        return {record.id: record for record in catalogue.records(ordinals)}

    def label_summaries(self) -> list[browsing.LabelSummary]:
        """In alphabetical order."""
        return browsing.label_summaries(self._snapshots.catalogue())

    def labels(self) -> dict[str, int]:
        """How many images each label has."""
        return dict(sorted(self._snapshots.catalogue().counts("label").items()))

    def taxa(self, labels: Sequence[str] | None = None) -> list[browsing.LabelTaxonomy]:
        """The genus, family, common names and taxon ids that most of each label's images give."""
        return browsing.taxa(self._snapshots.catalogue(), labels)

    def thumbnail(self, id: str) -> bytes:
        """A JPEG of at most 320 pixels a side, with no metadata."""
        catalogue = self._snapshots.catalogue()
        return catalogue.thumbnail(catalogue.resolve(id))

    def relabel(self, id: str, label: str | None) -> Record:
        """Set a label that no later ingest undoes. This also settles a conflict."""
        return self.edit(id, {"label": label})

    def relabel_from(
        self, table: str | os.PathLike[str], *, encoding: str | None = None
    ) -> list[Record]:
        """`relabel` for each row of a table of ids, external ids or paths, in one commit."""
        records = relabel_rows(self._store, read_labels(table, encoding))
        self._writer.wrote()
        return records

    def rename(self, names: Mapping[str, str]) -> dict[str, int]:
        """Rename, merge or swap labels in one commit; returns how many images each old name had.

        An old name that is then no label stays as an alias: images that arrive under it get the new one.
        """
        cleaned = {_label(old): _label(new) for old, new in names.items()}
        counts = rename_labels(
            self._store, {old: new for old, new in cleaned.items() if old != new}
        )
        self._writer.wrote()
        return counts

    def aliases(self) -> dict[str, str]:
        """Old labels to new, from every `rename` so far."""
        return read_aliases(self._snapshots.catalogue())

    def export(
        self, path: str | os.PathLike[str], *, vectors: bool = False, where: Where | None = None
    ) -> int:
        """Write records to a .parquet, .csv or .xlsx file; returns how many."""
        catalogue = self._snapshots.catalogue()
        ordinals = np.flatnonzero(catalogue.matching(where))
        export(catalogue, ordinals, Path(path).expanduser(), vectors=vectors)
        return len(ordinals)

    def edit(self, id: str, changes: Mapping[str, Any], *, by: Contributor = CURATOR) -> Record:
        """Change these fields of a record. None clears one; in `extra`, an empty text does."""

        def select(catalogue: Catalogue) -> Ordinals:
            ordinals = _selection([id], None, by)(catalogue)
            by.check_external_id(catalogue, (changes.get("external_id") or "").strip())
            return ordinals

        def change(record: Record) -> Record:
            return edited(record, changes, by, read_aliases(self._store.catalogue))

        action: Action = "relabel" if "label" in changes else "edit"
        (record,) = change_records(
            self._store, select, change, action, by.name, undoable=by.curates
        )
        if record.held == UNCHECKED:
            return self._writer.added(Contribution(record, False)).record
        self._writer.wrote()
        return record

    def remove(
        self,
        *ids: str,
        where: Where | None = None,
        dry_run: bool = False,
        purge: bool = False,
        confirmed: bool = False,
        by: Contributor = CURATOR,
    ) -> list[Record]:
        """Hide images at once, all or none. No ingest brings them back; for 30 days, `restore` does.

        `purge` erases them now, with those that were removed earlier and fit. It takes a filter with
        an empty value, which is what an unset variable gives, only if `confirmed`.
        """
        if bool(ids) == bool(where):
            raise UsageError("name the images to remove either by id or by a filter")
        if purge and not (confirmed or dry_run):
            _refuse_empty_values(where or {})
        select = _selection(ids, where, by, removed_too=purge)
        if dry_run:
            catalogue = self._snapshots.catalogue()
            return catalogue.records(select(catalogue))
        records = remove_images(self._store, select, by.name, curates=by.curates, purge=purge)
        if purge:
            self._writer.compact(purge=True)
        self._writer.wrote()
        return records

    def removed(self) -> list[Removal]:
        """What can still be restored, the latest first."""
        return removals(self._snapshots.catalogue())

    def restore(self, *ids: str, by: Contributor = CURATOR) -> list[Record]:
        """Undo removals. Returns those that are back; the others were erased, and can be added again."""
        records = restore_images(self._store, ids, by.name, by.check_may_restore)
        self._writer.wrote()
        return records

    def history(self, id: str | None = None) -> Iterator[Event]:
        """Changes, newest first: of the whole index, or of one image."""
        return history(self._store, id)

    def undo(self, commit: int | None = None) -> Event:
        """Reverse a commit with a new one: by default, a curator's last edit, rename or removal."""
        return self._writer.undo(commit)

    def configure(self, settings: Mapping[str, Any] | None = None, **more: Any) -> dict[str, Any]:
        """Change search settings in one commit, describing nothing again. Returns them all."""
        if changes := {**(settings or {}), **more}:
            self._writer.configure(changes)
        return stored_profile(self._snapshots.catalogue()).search_settings

    def compact(self, *, purge: bool = False) -> Compaction:
        """Merge small segments, and erase images that were removed over 30 days ago.

        Replaced files are deleted by a compaction an hour or more later. `purge` erases every removed
        image, and deletes at once.
        """
        if purge:
            remove_images(
                self._store,
                lambda now: np.flatnonzero(now.restorable()),
                None,
                curates=True,
                purge=True,
            )
        return self._writer.compact(purge=purge)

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
        self._writer.reindex(
            elsewhere,
            profile=profile,
            fit_hash=fit_hash,
            allow_private=allow_private,
            progress=progress,
        )

    def verify(self) -> list[str]:
        """Read the whole index. Returns what is wrong with it, which should be nothing."""
        return self._writer.verify()

    def info(self) -> browsing.Info:
        return browsing.info(self._snapshots.catalogue())

    def warm_up(self, timer: Timer | None = None) -> None:
        """For a server: load every network and kernel, and from now on follow the store in the background.

        `timer` is then told how long each stage of a query or a contribution takes.
        """
        self._snapshots.follow_in_background()
        generation, leaf = self._snapshots.catalogue().state.generation, practice_leaf()
        for company in (0, 1):
            self._extractors.of(generation, serial=bool(company)).load_networks()
            with self._queries.running(company):
                self.identify(leaf, top=1)
                for match in self.search(leaf, top=1).matches:
                    with suppress(LeafIndexError):  # the match may be gone by now
                        self.explain(leaf, match.id)
        self._queries.timer = timer or self._queries.timer

    def ping(self) -> None:
        """Read one small file of the store. Raises `OSError` if that is down."""
        self._store.blobs.read(commit_key(0))

    def cross_validation(self) -> CrossValidation:
        """For evaluations: the stored descriptors, and the index as parts of them would teach it."""
        snapshot = self._snapshots.snapshot()
        cache = self._snapshots.backends.cache
        return CrossValidation(snapshot, cache, self.threads, snapshot.profile)

    def external_images(
        self, items: Iterable[Item | BadInputError], rejected: Rejected = fail
    ) -> Iterator[ExternalImage]:
        """For evaluations: a collection's items, described and not added."""
        return external_images(self._extractors, self._snapshots.snapshot(), items, rejected)

    def _add(
        self, image: ImageInput, fields: Mapping[str, Any], by: Contributor, *, serial: bool
    ) -> Contribution:
        name, data = named_bytes(image)
        source = printable(absolute(image)) if isinstance(image, str | os.PathLike) else UPLOAD
        record = Record.new("", parse_details(fields, name), source, owner=by.name)
        pin_code(self._store)
        extractor = partial(self._extractors.of, serial=serial)
        return Contribution(*add_one(self._store, extractor, record, NamedImage(name, data), by))


def _label(text: str) -> str:
    if label := parse_details({"label": text}, "a label").label:
        return label
    raise UsageError("a label cannot be renamed from or to a blank")


def _selection(
    ids: Sequence[str], where: Where | None, by: Contributor, *, removed_too: bool = False
) -> Select:
    def select(catalogue: Catalogue) -> Ordinals:
        if removed_too:
            catalogue = catalogue.showing(catalogue.described >= 0)
        named = list(dict.fromkeys(map(catalogue.resolve, ids)))
        ordinals = np.flatnonzero(catalogue.matching(where)) if where else named
        for record in () if by.curates else catalogue.records(ordinals):
            by.check_may_change(record)
        return ordinals

    return select


def _refuse_empty_values(where: Where) -> None:
    for name, wanted in where.items():
        if not all(map(clean_label, [wanted or ""] if isinstance(wanted, str | None) else wanted)):
            raise UsageError(
                f"an empty value would erase every image that has no {name}: "
                "if that is meant, add --yes (in Python, confirmed=True)"
            )


def _check_query(top: int, kind: str | None) -> None:
    if not 1 <= top <= MAX_TOP:
        raise UsageError(f"top must be between 1 and {MAX_TOP}")
    if kind not in (None, *get_args(Kind)):
        raise UsageError(f"unknown kind {kind!r}: use one of {', '.join(get_args(Kind))}")
