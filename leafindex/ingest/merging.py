"""Commit what an ingest saw: new images, known ones, files that moved and files that were replaced."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from leafindex.records import REPLACED, Record
from leafindex.sources.paths import INSIDE, is_web
from leafindex.sources.streams import find_source
from leafindex.store.aliases import read_aliases
from leafindex.store.catalogue import Catalogue
from leafindex.store.claims import merged, succeeding, under_aliases, with_origins, without_file
from leafindex.store.edits import Edit, WrittenSegment
from leafindex.store.state import Commit
from leafindex.store.store import Store

PLACEHOLDER_URLS = 4
"""One picture from this many URLs, and from nowhere else, is a server's "not available"."""

Outcome = Literal[
    "added", "updated", "moved", "overruled", "unchanged", "outdated", "removed", "placeholder"
]
"""`overruled`: its claim changed, but a higher one stands. `outdated`: unchanged, though its source
now says something else."""
Merged = tuple[Outcome, str, Record]
"""An item's outcome and source, and the record that the index then holds."""


class Merger:
    """For one ingest."""

    def __init__(self, store: Store, *, overwrite: bool) -> None:
        self._store, self._overwrite = store, overwrite
        self._is_gone = lru_cache(maxsize=4096)(_is_gone)
        self._holders: dict[str, str] = {}
        """By file that another image was known to be in: the id of the one that it holds now."""
        self._members: defaultdict[str, set[str]] = defaultdict(set)
        """By archive that is being read: the sources seen in it."""
        self._repeated: defaultdict[str, set[str]] = defaultdict(set)
        """Likewise, the ids of images that have several places in it, of which some may be gone."""

    def commit(
        self, written: Sequence[WrittenSegment], seen_again: Sequence[Record]
    ) -> list[Merged]:
        results: list[Merged] = []

        def plan(catalogue: Catalogue) -> Commit | None:
            results.clear()
            edit, aliases = Edit(catalogue, "ingest"), read_aliases(catalogue)
            edit.fetch([at for one in seen_again if (at := catalogue.find(one.id)) is not None])
            ids: dict[str | None, str] = {}  # by pixels, of those that this commit adds
            for segment in written:
                ordinals = []
                for row in segment.records:
                    record = under_aliases(row, aliases)
                    if id := catalogue.recognise(row.id, row.pixels) or ids.get(row.pixels):
                        results.append(self._merge(edit, record.model_copy(update={"id": id})))
                    else:
                        ids[row.pixels] = row.id
                        results.append(("added", row.source, record))
                    ordinals.append(-1 if id else edit.add(row))
                    if not id and record != row:  # a label was renamed while it was being described
                        edit.put(ordinals[-1], record)
                edit.include(segment, ordinals)
            results.extend(self._merge(edit, under_aliases(one, aliases)) for one in seen_again)
            return edit.commit()

        catalogue = self._store.commit(plan)
        for _, source, record in results:
            if any(
                catalogue.alive[at] and catalogue.id_of(at) != record.id
                for at in catalogue.seen_at(source)
            ):
                self._holders[source] = record.id
            if archive := source.rpartition(INSIDE)[0]:
                self._members[archive].add(source)
                if sum(one.source.startswith(archive + INSIDE) for one in record.origins) > 1:
                    self._repeated[archive].add(record.id)
        return results

    def settle(self, archives: Sequence[str]) -> tuple[list[tuple[Record, Record]], list[Record]]:
        """After these archives' last items, or the ingest's: only then is it known what has only moved.

        Returns each replaced image with its successor, and the records whose files were settled.
        """
        replaced: list[tuple[Record, Record]] = []
        settled: list[Record] = []
        members = {name: self._members.pop(name, set()) for name in archives}
        repeated = [(name, id) for name in archives for id in self._repeated.pop(name, ())]

        def plan(catalogue: Catalogue) -> Commit | None:
            edit, replaced[:], settled[:] = Edit(catalogue, "replace"), [], []
            for archive, id in repeated:
                if (ordinal := edit.find(id)) is not None:
                    (record,) = edit.fetch([ordinal])
                    settled.append(
                        edit.put(ordinal, self._only_at(record, archive, members[archive]))
                    )
            for source, id in self._holders.items():
                for ordinal in catalogue.seen_at(source):
                    (old,) = edit.fetch([ordinal])
                    if (
                        old.id != id
                        and edit.find(old.id) is not None
                        and any(one.source == source for one in old.files)
                    ):
                        rest = edit.put(ordinal, without_file(old, source))
                        if any(one.stamp != REPLACED for one in rest.origins):
                            settled.append(rest)
                        elif (at := edit.find(id)) is not None:
                            edit.remove(ordinal, "replaced")
                            replaced.append(
                                (old, edit.put(at, succeeding(edit.fetch([at])[0], old, source)))
                            )
            return edit.commit()

        if repeated or self._holders:
            self._store.commit(plan)
        self._holders.clear()
        return replaced, settled

    def _only_at(self, record: Record, archive: str, seen: set[str]) -> Record:
        """Less its former places in an archive that was made again. Without `overwrite`, their claims stay."""
        inside = [one for one in record.origins if one.source.startswith(archive + INSIDE)]
        lost = {one.source for one in inside} - seen
        arrived = [one for one in inside if one.source in seen] if lost else []
        rest = with_origins(record, (one for one in record.origins if one not in arrived[-1:]))
        for origin in arrived[-1:]:  # as if it had been known at once to have moved there
            again = Record(id=record.id, source=origin.source, origins=(origin,))
            rest = merged(rest, again, overwrite=self._overwrite, gone=lost.__contains__)
        return rest

    def _merge(self, edit: Edit, arriving: Record) -> Merged:
        source, tombstone = arriving.source, edit.tombstone(arriving.id)
        # No person removed a replaced image, so it is back when a file holds it again.
        revived = tombstone and tombstone.reason == "replaced" and edit.restore(arriving.id)
        if (ordinal := edit.find(arriving.id)) is None or not (revived or not tombstone):
            if (
                tombstone and arriving.pixels and not tombstone.pixels
            ):  # format 1 knew only its bytes
                edit.mark(arriving.id, tombstone.model_copy(update={"pixels": arriving.pixels}))
            is_placeholder = tombstone and tombstone.reason == "placeholder"
            return "placeholder" if is_placeholder else "removed", source, arriving
        (known,) = edit.fetch([ordinal])
        record = merged(known, arriving, overwrite=self._overwrite, gone=self._is_gone)
        if record != known:
            edit.put(ordinal, record)
        if _is_placeholder(record) and len(record.origins) > len(known.origins):
            edit.remove(ordinal, "placeholder")
            return "placeholder", source, record
        return "added" if revived else self._outcome(known, arriving, record), source, record

    def _outcome(self, known: Record, arriving: Record, record: Record) -> Outcome:
        if record.source != known.source:
            return "moved"
        if record.fields() != known.fields():
            return "updated"
        if self._overwrite:
            reclaimed = {one.label for one in record.claims} - {one.label for one in known.claims}
            return "overruled" if reclaimed - {record.label, *record.conflict} else "unchanged"
        alone = len(record.origins) == 1
        behind = (
            alone
            and record.fields()
            != merged(record, arriving, overwrite=True, gone=self._is_gone).fields()
        )
        return "outdated" if behind else "unchanged"


def _is_placeholder(record: Record) -> bool:
    urls = [one for one in record.origins if one.stamp and is_web(one.source)]
    vouched_for = any('"removed": false' in change.after for change in record.history)
    return len(record.origins) == len(urls) >= PLACEHOLDER_URLS and not vouched_for


def _is_gone(source: str) -> bool:
    with suppress(OSError, ValueError):  # what cannot be asked about may well be there
        archive = source.rpartition(INSIDE)[0]
        return not (is_web(source) or find_source(source) or (archive and find_source(archive)))
    return False
