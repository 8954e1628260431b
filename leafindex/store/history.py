"""Tell what each commit did, and reverse it. A record carries its own changes, so they go with it."""

import datetime
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from leafindex.errors import NotFoundError, UsageError
from leafindex.records import Change, Origin, Record, renamed
from leafindex.store.aliases import alias_change, aliases_at, claiming, read_aliases
from leafindex.store.catalogue import Catalogue
from leafindex.store.claims import CLAIMS, respelled, with_origins
from leafindex.store.edits import Edit
from leafindex.store.removal import utc
from leafindex.store.state import Commit, Segment
from leafindex.store.store import Store

_LABEL = ("label", "relabelled", "former_taxa")
_UNTOLD = ("origins", "relabelled", "former_taxa", "given_by", "removed")
_MOST_TOLD = 3


@dataclass(frozen=True)
class Event:
    commit: int
    time: datetime.datetime
    action: str
    images: int
    by: str | None
    """The name of the API key."""
    summary: str


def history(store: Store, name: str | None) -> Iterator[Event]:
    """Newest first: of the whole index, or of the image with this id or external id."""
    catalogue = store.refresh()
    if name is not None:
        stored = catalogue.showing(catalogue.described >= 0)
        live = catalogue.find(name) is not None or catalogue.once_named(name)
        (record,) = catalogue.records([(catalogue if live else stored).resolve(name)])
        for change in reversed(record.history):
            yield _event(change.commit, store.log.commit(change.commit), [change], images=1)
        return
    for numbers in batched(range(catalogue.state.commit, -1, -1), 256, strict=False):
        changes = _changes(catalogue, set(numbers))
        for number in numbers:
            if _action(commit := store.log.commit(number), number):
                yield _event(number, commit, list(changes[number].values()))


def undo(store: Store, number: int | None) -> Event:
    """Fields that have changed again since keep their newer values. Returns the undoing."""
    kept = 0

    def plan(catalogue: Catalogue) -> Commit | None:
        nonlocal kept
        undone = to_undo(catalogue, number)
        commit, edit = store.log.commit(undone), Edit(catalogue, "undo")
        _check_reversible(commit, undone)
        changes = _changes(catalogue, {undone})[undone]
        if commit.action == "replace":  # the files hold other images, whatever a record says
            changes = {}
        for id in set(commit.withdrawn) - catalogue.state.withdrawn.keys():  # its original is gone
            changes = {at: one for at, one in changes.items() if catalogue.id_of(at) != id}
        for (ordinal, change), record in zip(
            changes.items(), edit.fetch(list(changes)), strict=True
        ):
            reverted = _reverted(record, change)
            claims_anew = reverted.label != record.label and commit.action != "rename"
            edit.put(ordinal, reverted.unchecked() if claims_anew else reverted)
        _revert_membership(edit, commit)
        aliases = _reverted_aliases(edit, commit) if commit.aliases else read_aliases(catalogue)
        reversal = edit.commit(**alias_change(catalogue, aliases))
        if reversal is None and number is not None:
            raise UsageError(
                f"commit {undone} is undone already, or all that it did has changed since"
            )
        kept = max(0, commit.changed - (reversal.changed if reversal else 0))
        return (reversal or Commit(action="undo")).model_copy(update={"undoes": undone})

    done = store.commit(plan)
    latest = done.state.commit
    event = _event(
        latest, store.log.commit(latest), list(_changes(done, {latest})[latest].values())
    )
    since = f"; {kept} images were changed again or erased since, and stay so" if kept else ""
    return replace(event, summary=event.summary + since)


def to_undo(catalogue: Catalogue, number: int | None) -> int:
    state = catalogue.state
    if number is None and not state.undoable:
        raise NotFoundError(
            "there is no relabel, rename or removal to undo: see `leafindex history`"
        )
    if number is not None and not 0 <= number <= state.commit:
        raise NotFoundError(f"there is no commit {number}: the newest is {state.commit}")
    return state.undoable[-1] if number is None else number


def _check_reversible(commit: Commit, number: int) -> None:
    if commit.action == "purge":
        raise UsageError(f"commit {number} erased its images, which cannot be undone")
    if commit.action is None and not (commit.removed or commit.restored or _added(commit)):
        old = commit.format_version == 1 and _action(commit, number) in ("edit", "rename")
        cause = "was made before leafindex kept a history" if old else "changed no record"
        raise UsageError(f"commit {number} {cause}, so it cannot be undone")


def _revert_membership(edit: Edit, commit: Commit) -> None:
    catalogue = edit.catalogue
    for id, ordinal in commit.removed.items():
        tombstone = edit.tombstone(id)
        if tombstone and tombstone.reason != "purged" and catalogue.described[ordinal] >= 0:
            edit.restore(id)
    added = [at for segment in _added(commit) for at in segment.ordinals().tolist() if at >= 0]
    for at in (*added, *map(catalogue.find, commit.restored)):
        if at is not None and catalogue.alive[at]:
            edit.remove(at, "removed")


def _reverted(record: Record, change: Change) -> Record:
    before, after = json.loads(change.before), json.loads(change.after)
    now = record.model_dump(mode="json")
    standing = {name for name in after if name in now and now[name] == after[name]}
    # A curator's later label stands, and with it what describes that label.
    if not standing >= after.keys() & set(_LABEL) or (
        record.relabelled and _ruled_since(record, change)
    ):
        standing -= {*_LABEL, "genus", "family"}
    for name in after.keys() & {"extra", "given_by"}:
        mine = {
            key for key in before[name] | after[name] if now[name].get(key) == after[name].get(key)
        }
        now[name] = {key: value for key, value in now[name].items() if key not in mine}
        now[name] |= {key: value for key, value in before[name].items() if key in mine}
    restored = {name: before[name] for name in standing - {"extra", "given_by"}}
    record = Record.model_validate(now | restored)
    if "origins" not in after.keys() - standing:
        return with_origins(record, record.origins)
    old, new = (list(map(Origin.model_validate, one["origins"])) for one in (before, after))
    return with_origins(record, _reverted_claims(record.origins, old, new))


def _ruled_since(record: Record, change: Change) -> bool:
    """Whether a later commit made the label a curator's, with no change to it that would show."""
    later = (json.loads(one.after) for one in record.history if one.commit > change.commit)
    return "relabelled" not in json.loads(change.after) and any(
        one.get("relabelled") for one in later
    )


def _reverted_claims(
    now: tuple[Origin, ...], old: list[Origin], new: list[Origin]
) -> Iterator[Origin]:
    """The files have moved or been touched since, so they are known by their claims alone."""
    yield from (one for one in old if not one.stamp and all(other.stamp for other in now))
    for origin in now:
        changes: dict[str, Any] = {}
        for fields in CLAIMS:
            for was, became in zip(old, new, strict=False) if len(old) == len(new) else ():
                if all(getattr(origin, name) == getattr(became, name) for name in fields):
                    changes |= {name: getattr(was, name) for name in fields}
        yield origin.model_copy(update=changes)


def _reverted_aliases(edit: Edit, commit: Commit) -> dict[str, str]:
    """Also gives their own names back to the images that arrived under one of them since."""
    blobs, aliases = edit.catalogue.blobs, read_aliases(edit.catalogue)
    before, after = (aliases_at(blobs, key) for key in (commit.aliases_before, commit.aliases))
    changed = {
        old for old in before | after if before.get(old) != after.get(old) == aliases.get(old)
    }

    def name(given: str, label: str) -> str:
        return (
            before.get(given, given)
            if given in changed and label == after.get(given, given)
            else label
        )

    for ordinal, record in claiming(edit, {after[old] for old in changed if old in after}):
        origins = [respelled(origin, name) for origin in record.origins]
        labels = {
            one.label or "": other.label or ""
            for one, other in zip(record.origins, origins, strict=True)
        }
        follows = {} if record.relabelled else renamed(record.label, record.genus, labels)
        edit.put(ordinal, with_origins(record.model_copy(update=follows), origins))
    kept = {old: new for old, new in aliases.items() if old not in changed}
    return kept | {old: before[old] for old in changed if old in before}


def _changes(catalogue: Catalogue, commits: set[int]) -> defaultdict[int, dict[int, Change]]:
    """By commit, then by ordinal."""
    found: defaultdict[int, dict[int, Change]] = defaultdict(dict)
    versions = [version for _, version in catalogue.versions.changed_by(commits)]
    ordinals = np.flatnonzero(np.isin(catalogue.current, versions))
    for ordinal, record in zip(ordinals.tolist(), catalogue.iterate(ordinals), strict=True):
        for change in record.history:
            found[change.commit][ordinal] = change
    return found


def _added(commit: Commit) -> list[Segment]:
    rewrites = commit.replaces or commit.generation
    return [] if rewrites else [segment for segment in commit.segments if segment.described]


def _action(commit: Commit, number: int) -> str | None:
    """None for upkeep. Format 1 named none, so there it is told from the commit's parts."""
    if commit.action or not number or (commit.generation and commit.segments):
        return commit.action or ("reindex" if number else "create")
    parts = {"remove": commit.removed, "restore": commit.restored, "rename": commit.aliases}
    old = parts | {"add": _added(commit), "edit": commit.segments and not commit.replaces}
    return next((name for name, part in old.items() if part and commit.format_version == 1), None)


def _event(number: int, commit: Commit, changes: list[Change], images: int | None = None) -> Event:
    added = sum(count for segment in _added(commit) for _, _, count in segment.runs)
    told = Counter(text for change in changes for text in _told(change))
    parts = [
        f"{text} ({count})" if count > 1 else text for text, count in told.most_common(_MOST_TOLD)
    ]
    parts += [f"{len(told) - _MOST_TOLD} more"] * (len(told) > _MOST_TOLD)
    if images is None:
        counts = {"added": added, "removed": len(commit.removed), "restored": len(commit.restored)}
        parts = [f"{count} {what}" for what, count in counts.items() if count] + parts
        edited = sum(one.rows for one in commit.segments) if commit.format_version == 1 else 0
        images = max(added + commit.changed, *counts.values(), edited, len(commit.tombstones))
    parts += [f"{name} was {value}" for name, value in commit.settings_before.items()]
    parts = [f"of commit {commit.undoes}"] * bool(commit.undoes) + parts
    by = changes[0].by if changes else None
    return Event(
        number, utc(commit.time), _action(commit, number) or "", images, by, "; ".join(parts)
    )


def _told(change: Change) -> Iterator[str]:
    before, after = (
        fields | fields.pop("extra", {})
        for fields in map(json.loads, (change.before, change.after))
    )
    for name in before | after:
        if name not in (*_UNTOLD, "extra") and before.get(name) != after.get(name):
            yield f"{name}: {before.get(name) or 'none'} -> {after.get(name) or 'none'}"
    if after.keys() <= {"origins"}:
        yield "files or their claims"
