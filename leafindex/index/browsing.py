"""Counts, labels and pages of records: what can be told from the catalogue alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leafindex.records import TAXON_FIELDS, Record
from leafindex.store.catalogue import Catalogue, Ordinals, Where


@dataclass(frozen=True)
class Info:
    images: int
    labels: int
    unlabelled: int
    """Images that are searchable but do not vote, for want of a label."""
    conflicts: int
    """Those that do not vote because their files disagree."""
    held: int
    """Contributions that do not vote until a curator has seen them."""
    removed: int
    profile: str
    channels: list[str]
    format_version: int
    commit: int


@dataclass(frozen=True)
class Page:
    records: list[Record]
    total: int
    next: int | None
    """Pass it as `before` for the next page."""


@dataclass(frozen=True)
class LabelSummary:
    label: str
    images: int
    example: str
    """The id of its first image."""


def info(catalogue: Catalogue) -> Info:
    state, labels = catalogue.state, catalogue.counts("label")
    profile, conflicts = state.generation.profile, catalogue.counts("conflict").get("yes", 0)
    return Info(
        images=catalogue.count,
        labels=len(labels),
        unlabelled=catalogue.count - sum(labels.values()) - conflicts,
        conflicts=conflicts,
        held=sum(catalogue.counts("held").values()),
        removed=len(state.removed),
        profile=profile["name"],
        channels=list(dict.fromkeys(channel["use"] for channel in profile["channels"])),
        format_version=state.format_version,
        commit=state.commit,
    )


def page(
    catalogue: Catalogue, where: Where | None, ids: Sequence[str], limit: int, before: int | None
) -> Page:
    ordinals = np.flatnonzero(catalogue.matching(where))
    if ids:
        named = [at for id in ids if (at := catalogue.find(id)) is not None]
        ordinals = ordinals[np.isin(ordinals, named)]
    left = ordinals if before is None else ordinals[ordinals < before]
    shown = left[::-1][:limit]
    next = int(shown[-1]) if len(shown) < len(left) else None
    return Page(catalogue.records(shown), len(ordinals), next)


def label_summaries(catalogue: Catalogue) -> list[LabelSummary]:
    codes, firsts, counts = np.unique(
        catalogue.codes("label"), return_index=True, return_counts=True
    )
    examples = catalogue.table(firsts[codes > 0]).select(["label", "id"]).to_pylist()
    found = (
        LabelSummary(example["label"], count, example["id"])
        for example, count in zip(examples, counts[codes > 0].tolist(), strict=True)
    )
    return sorted(found, key=lambda one: (one.label.casefold(), one.label))


@dataclass(frozen=True)
class LabelTaxonomy:
    label: str
    genus: str | None = None
    family: str | None = None
    common_names: tuple[str, ...] = ()
    """The most used first."""
    gbif_taxon_key: str | None = None
    powo_id: str | None = None


def taxa(catalogue: Catalogue, labels: Sequence[str] | None) -> list[LabelTaxonomy]:
    images = np.flatnonzero(catalogue.matching(None if labels is None else {"label": labels}))
    # Relabelling clears an image's genus and family, but its further fields stay as they were.
    as_added = images[~catalogue.versions.relabelled()[catalogue.current[images]]]
    genera, families = (_ranked(catalogue, field, images) for field in ("genus", "family"))
    names, gbif, powo = (_ranked(catalogue, field, as_added) for field in TAXON_FIELDS)

    def commonest(ranked: dict[str, list[str]], label: str) -> str | None:
        return ranked[label][0] if label in ranked else None

    return [
        LabelTaxonomy(
            label=label,
            genus=commonest(genera, label),
            family=commonest(families, label),
            common_names=tuple(names.get(label, ())),
            gbif_taxon_key=commonest(gbif, label),
            powo_id=commonest(powo, label),
        )
        for label in sorted(_ranked(catalogue, "label", images))
    ]


def _ranked(catalogue: Catalogue, field: str, images: Ordinals) -> dict[str, list[str]]:
    """By label, the values that its images give a field, the commonest first."""
    pairs = catalogue.codes("label", images).astype(np.int64) << 32 | catalogue.codes(field, images)
    pairs, counts = np.unique(pairs, return_counts=True)
    labels, values = catalogue.values("label"), catalogue.values(field)
    ranked: dict[str, list[str]] = {}
    for pair in pairs[np.argsort(-counts, kind="stable")].tolist():
        if (label := labels[pair >> 32]) and (value := values[pair & 0xFFFFFFFF]):
            ranked.setdefault(label, []).append(value)
    return ranked
