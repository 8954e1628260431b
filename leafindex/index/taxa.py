"""What the records of each label say about its taxon."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leafindex.records import TAXON_FIELDS
from leafindex.store.catalogue import Catalogue, Ordinals


@dataclass(frozen=True)
class Taxon:
    label: str
    genus: str | None = None
    family: str | None = None
    common_names: tuple[str, ...] = ()
    """The most used first."""
    gbif_taxon_key: str | None = None
    powo_id: str | None = None


def taxa(catalogue: Catalogue, labels: Sequence[str] | None) -> list[Taxon]:
    images = np.flatnonzero(catalogue.matching(None if labels is None else {"label": labels}))
    # Relabelling clears an image's genus and family, but its further fields stay as they were.
    as_added = images[~catalogue.versions.relabelled()[catalogue.current[images]]]
    genera, families = (_ranked(catalogue, field, images) for field in ("genus", "family"))
    names, gbif, powo = (_ranked(catalogue, field, as_added) for field in TAXON_FIELDS)

    def commonest(ranked: dict[str, list[str]], label: str) -> str | None:
        return ranked[label][0] if label in ranked else None

    return [
        Taxon(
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
