"""How a record follows what its files, tables and curators say. docs/changes.md has the rules."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from leafindex.records import (
    DETAIL_FIELDS,
    REPLACED,
    TAXON_FIELDS,
    Giver,
    Origin,
    Record,
    renamed,
)

Gone = Callable[[str], bool]
"""Whether the file at a source is known to exist no more."""

CLAIMS = (("label", "as_given"), ("table_label", "table_as_given"))
"""An origin's claims, each with the field that holds its spelling before any rename."""
_RANKS: dict[Giver | None, int] = {None: 0, "upload": 0, "table": 1, "curator": 2}
_TAXON = ("genus", "family", *TAXON_FIELDS)


def values_of(record: Record) -> dict[str, Any]:
    """Its details but the label, with the further fields among them. None has no value."""
    named = {name: getattr(record, name) for name in DETAIL_FIELDS if name != "label"}
    return record.extra | {name: value for name, value in named.items() if value is not None}


def with_values(record: Record, values: Mapping[str, Any], by: Giver | None = None) -> Record:
    """None clears a field."""
    named = {name: value for name, value in values.items() if name in DETAIL_FIELDS}
    extra = record.extra | {name: value for name, value in values.items() if name not in named}
    givers = record.given_by | dict.fromkeys(values, by)
    kept = {"extra": extra, "given_by": givers}
    given = {key: {name: one for name, one in kept[key].items() if one} for key in kept}
    return record.model_copy(update=named | given)


def with_label(record: Record, label: str | None) -> Record:
    """What described the old label is put aside, and comes back with it."""
    if label == record.label:
        return record
    values, former = values_of(record), dict(record.former_taxa)
    taxon = {name: values[name] for name in _TAXON if name in values}
    if record.label and taxon:
        former[record.label] = json.dumps(taxon)
        same_genus = label and label.split()[0] == record.genus
        record = with_values(record, dict.fromkeys(TAXON_FIELDS if same_genus else _TAXON))
    record = with_values(record, json.loads(former.pop(label or "", "{}")))
    return record.model_copy(update={"label": label, "former_taxa": former})


def with_origins(record: Record, origins: Iterable[Origin]) -> Record:
    """With the source, the external id and the label that follow from them."""
    was_a_files = record.external_id in {one.external_id for one in record.origins}
    record = record.model_copy(update={"origins": tuple(origins)})
    changes: dict[str, Any] = {}
    if record.source not in (one.source for one in record.files):
        changes["source"] = record.files[0].source
    named = [one.external_id for one in record.files if one.external_id]
    if was_a_files and record.external_id and record.external_id not in named:
        changes["external_id"] = next(iter(named), None)
    claimed = record.claimed
    label = record.label if record.relabelled else claimed[0] if len(claimed) == 1 else None
    return with_label(record.model_copy(update=changes), label)


def relabelled(record: Record, label: str | None) -> Record:
    """By a curator."""
    return with_label(record, label).model_copy(update={"relabelled": True})


def under_names(record: Record, names: Mapping[str, str]) -> Record:
    """After a rename. Merging two labels can settle a conflict."""
    record = record.model_copy(update=renamed(record.label, record.genus, names))
    former = {names.get(label, label): taxon for label, taxon in record.former_taxa.items()}
    origins = (respelled(one, lambda _, label: names.get(label, label)) for one in record.origins)
    return with_origins(record.model_copy(update={"former_taxa": former}), origins)


def under_aliases(arriving: Record, aliases: Mapping[str, str]) -> Record:
    """A record as its source gives it. Doing this twice changes nothing more."""
    if not aliases:
        return arriving
    origin = respelled(arriving.origins[0], lambda given, label: aliases.get(given, label))
    names = {arriving.label or "": origin.table_label or origin.label or ""}
    changes = renamed(arriving.label, arriving.genus, names)
    return arriving.model_copy(update={"origins": (origin,), **changes})


def respelled(origin: Origin, name: Callable[[str, str], str]) -> Origin:
    """`name` gives each claim's new label, from its spelling at the source and its present label."""
    changes: dict[str, str | None] = {}
    for field, spelling in CLAIMS:
        if label := getattr(origin, field):
            given = getattr(origin, spelling) or label
            new = name(given, label)
            changes |= {field: new, spelling: None if new == given else given}
    return origin.model_copy(update=changes)


def first_seen(arriving: Record) -> Record:
    """An arriving record as a new image's: see `merged` for the marks that this clears."""
    origin = arriving.origins[0]
    origin = origin.model_copy(update={"table_label": origin.table_label or None})
    return arriving.model_copy(update={"origins": (origin,), "relabelled": False})


def merged(known: Record, arriving: Record, *, overwrite: bool, gone: Gone) -> Record:
    """After the same image arrived again. Only `overwrite` replaces what is known.

    In `arriving`, an empty `table_label` withdraws the table's claim, and `relabelled` marks a label
    that a person edited in an export, which is a curator's word.
    """
    new = arriving.origins[0]
    if known.relabelled and new.table_label == known.label and not arriving.relabelled:
        new = new.model_copy(update={"table_label": None})  # an export only repeats the curator
    here = [one for one in known.origins if one.source == new.source]
    lost = [one for one in known.origins if one not in here and _is_lost(known, one, here, gone)]
    # A file that has moved brings its claims along.
    moved = sorted(lost if new.stamp else (), key=lambda one: one.label != new.label)[:1]
    before = here or moved
    origins = [
        _reclaimed(one, new, overwrite) if one in before else one
        for one in known.origins
        if one in before or one not in lost or not new.stamp
    ]
    if not any(bool(one.stamp) == bool(new.stamp) for one in before):
        claimed = (
            _reclaimed(before[0], new, overwrite) if before else first_seen(arriving).origins[0]
        )
        origins.append(claimed.model_copy(update={"stamp": new.stamp}))
    record = known.model_copy(update={"pixels": known.pixels or arriving.pixels})
    newly_edited = arriving.relabelled and all(one.table_label != new.table_label for one in before)
    if overwrite and newly_edited and known.relabelled:
        record = with_label(record, arriving.label)
    return _with_details(with_origins(record, dict.fromkeys(origins)), known, arriving, overwrite)


def _is_lost(known: Record, origin: Origin, here: list[Origin], gone: Gone) -> bool:
    if origin.stamp in ("", REPLACED):
        return bool(origin.stamp)
    # Asking after every copy in S3 would cost a request for each of them, every night.
    worth_asking = not here or known.conflict or "://" not in origin.source
    return bool(worth_asking) and gone(origin.source)


def _reclaimed(old: Origin, new: Origin, overwrite: bool) -> Origin:
    """A source's new claim replaces its old one. One that has fallen silent erases nothing."""
    changes: dict[str, str | None] = {"source": new.source}
    if bool(old.stamp) == bool(new.stamp):
        changes["stamp"] = new.stamp
    if new.external_id and (overwrite or not old.external_id):
        changes["external_id"] = new.external_id
    for field, spelling in CLAIMS if overwrite or not (old.label or old.table_label) else ():
        # By spelling, or a source that says what it always said would undo a swap of two labels.
        was, given = (getattr(one, spelling) or getattr(one, field) for one in (old, new))
        if given is not None and given != was:
            changes |= {field: getattr(new, field) or None, spelling: getattr(new, spelling)}
    return old.model_copy(update=changes)


def _with_details(record: Record, known: Record, arriving: Record, overwrite: bool) -> Record:
    held, before = values_of(record), values_of(known)
    for name, value in values_of(arriving).items():
        by, giver = arriving.given_by.get(name), record.given_by.get(name)
        if name in _TAXON and not _describes(record, known, arriving, before.get(name) == value):
            continue
        is_open = overwrite or (name not in held and giver is None)
        if value != held.get(name) and is_open and _RANKS[by] >= _RANKS[giver]:
            record = with_values(record, {name: value}, by)
    return record


def _describes(record: Record, known: Record, arriving: Record, as_before: bool) -> bool:
    """Whether an arriving genus is that of the record's label. An export keeps an edited label's old one."""
    if arriving.relabelled and as_before and known.label:
        return False
    if arriving.relabelled and record.former_taxa:
        return not any(
            json.loads(taxon).get("genus") == arriving.genus
            for taxon in record.former_taxa.values()
        )
    return arriving.label in (None, record.label)


def without_file(record: Record, source: str) -> Record:
    """After that file came to hold another image. A last file stays as a note, with its claims."""
    rest = [one for one in record.files if one.source != source or not one.stamp]
    marked = (one.model_copy(update={"stamp": REPLACED}) for one in record.files)
    return with_origins(record, rest or marked)


def succeeding(new: Record, old: Record, source: str) -> Record:
    """A rescan takes over what was said of its file, where its source says nothing else."""
    was = next(one for one in old.origins if one.source == source)
    origins = [
        _reclaimed(was, one, overwrite=True) if one.source == source and one.stamp else one
        for one in new.origins
    ]
    if (
        old.relabelled
        and not new.relabelled
        and all(one.label == was.label for one in origins if one.source == source)
    ):
        new = relabelled(new, old.label)
    return _with_details(with_origins(new, origins), new, _as_said(old), overwrite=False)


def _as_said(record: Record) -> Record:
    return record.model_copy(update={"relabelled": False})


def without_upload(record: Record) -> Record:
    """After its sender withdrew an image that a file holds too."""
    theirs = [name for name, by in record.given_by.items() if by == "upload"]
    record = with_values(record, dict.fromkeys(theirs)).model_copy(update={"owner": None})
    record = with_origins(record, (one for one in record.origins if one.stamp))
    named = (one.external_id for one in record.files if one.external_id)
    return record.model_copy(update={"external_id": record.external_id or next(named, None)})
