"""How well `search` ranks: each image in turn queries the rest, with its plant left out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.search import ranked
from leafindex.coordinator.snapshot import Snapshot
from leafindex.describe.channel import Space
from leafindex.errors import NotFoundError, UsageError
from leafindex.evaluate.identification import FUSED
from leafindex.evaluate.scores import bulls_eye, precision_at_recalls, precisions
from leafindex.fit.cross_validation import CrossValidation, Groups, Remainder
from leafindex.fit.sample import groups_of
from leafindex.records import Record
from leafindex.store.catalogue import Catalogue, Where

_DEPTH = 500  # from each space, or twice the class if that is more; the rest count as not found


@dataclass
class RetrievalReport:
    measures: defaultdict[str, list[tuple[float, float, float]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """By method, for each query: top-1, Bull's-eye and average precision."""
    curves: defaultdict[str, list[NDArray[np.float64]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    mistakes: list[list[Record]] = field(default_factory=list)
    """Each a query and its wrong first match."""

    def add(self, method: str, hits: NDArray[np.bool_], relevant: int) -> None:
        row = (
            float(hits[:1].sum()),
            bulls_eye(hits, relevant),
            float(precisions(hits, relevant).mean()),
        )
        self.measures[method].append(row)
        self.curves[method].append(precision_at_recalls(hits, relevant))

    def summary(self) -> list[dict[str, str | float | None]]:
        if not self.measures:
            raise NotFoundError("retrieval needs labels with images of at least two plants")
        return [
            {
                "method": method,
                "queries": len(rows),
                **dict(
                    zip(("top1", "bulls_eye", "map"), np.mean(rows, axis=0).tolist(), strict=True)
                ),
            }
            for method, rows in self.measures.items()
        ]


def rank_all(
    validation: CrossValidation,
    where: Where | None,
    joint: str | None,
    untaught: bool,
    advance: Callable[[int], None],
) -> RetrievalReport:
    catalogue, report = validation.snapshot.catalogue, RetrievalReport()
    chosen, plants = validation.snapshot.voters(where), groups_of(catalogue.groups())
    patterns = (
        joint_patterns(catalogue, chosen, joint) if joint else np.flatnonzero(chosen)[:, None]
    )
    groups = plants.copy()
    groups[patterns] = plants[patterns[:, :1]]  # a joint pattern is held out whole
    row_of, labels = np.full(len(chosen), -1), catalogue.codes("label")
    row_of[patterns] = np.arange(len(patterns))[:, None]
    masks = [np.isin(np.arange(len(chosen)), members) for members in patterns.T]
    leads, grouped = masks[0], Groups(plants)
    galleries = [Remainder(mask, labels) for mask in masks]
    folds = (
        [(validation.untaught(), np.flatnonzero(leads))]
        if untaught
        else validation.folds(leads, groups, new_fusion=True)
    )
    for snapshot, ordinals in folds:
        rows = row_of[ordinals]
        described = (found for _, found in validation.descriptors(patterns[rows].ravel()))
        for row in rows:
            parts = list(islice(described, patterns.shape[1]))
            related, label = row_of[grouped.kin(patterns[row])], labels[patterns[row, 0]]
            found = []
            for descriptors, gallery in zip(parts, galleries, strict=True):
                with gallery.without(patterns[related[related >= 0]].ravel()):
                    relevant = gallery.images_of(label)
                    depth = len(patterns) if joint else max(_DEPTH, 2 * relevant + 1)
                    one = snapshot.retriever.gather(descriptors, gallery.allowed, depth)
                found.append(replace(one, ordinals=patterns[row_of[one.ordinals], 0]))
            if not relevant:
                continue
            for method, evidence in _by_method(snapshot, _joined(snapshot.profile.spaces, found)):
                order = evidence.ordinals[ranked(snapshot, evidence)[0]]
                hits = catalogue.codes("label", order) == label
                report.add(method, hits, relevant)
                if method == FUSED and len(hits) and not hits[0]:
                    report.mistakes.append(catalogue.records([patterns[row, 0], order[0]]))
            advance(len(report.measures[FUSED]))
    return report


def joint_patterns(
    catalogue: Catalogue, chosen: NDArray[np.bool_], part_field: str
) -> NDArray[np.int64]:
    """(patterns, parts) ordinals: a label's nth image of each part, in order of source, go together."""
    ordinals = np.flatnonzero(chosen & ~catalogue.matching({part_field: ""}))
    sources = catalogue.table(ordinals)["source"].to_pylist()
    ordinals = ordinals[np.argsort(sources, kind="stable")]
    labels, parts = catalogue.codes("label", ordinals), catalogue.codes(part_field, ordinals)
    patterns = [
        pattern
        for label in np.unique(labels)
        for pattern in zip(
            *(ordinals[(labels == label) & (parts == part)] for part in np.unique(parts)),
            strict=False,
        )
    ]
    if not patterns:
        raise UsageError(f"no label has an image for every value of {part_field!r}")
    return np.array(patterns)


def _joined(spaces: tuple[Space, ...], parts: Sequence[Evidence]) -> Evidence:
    """Each part's evidence names patterns by their first image. Adding L1 distances joins the parts."""
    ordinals = np.unique(np.concatenate([part.ordinals for part in parts]))
    total = np.zeros((len(spaces), len(ordinals)), np.float32)
    for part in parts:
        distances = np.full_like(total, np.nan)
        rows = np.array([spaces.index(space) for space in part.spaces], np.int64)
        distances[np.ix_(rows, ordinals.searchsorted(part.ordinals))] = part.distances
        total += distances
    whole = Evidence(spaces, ordinals, total, np.isfinite(total.sum(axis=0)))
    return whole.within({space.key for space in spaces})


def _by_method(snapshot: Snapshot, evidence: Evidence) -> list[tuple[str, Evidence]]:
    spaces = snapshot.profile.spaces
    subsets = {FUSED: {space.key for space in spaces}}
    if len(snapshot.profile.channel_names) > 1:
        subsets |= {
            one.channel: {s.key for s in spaces if s.channel == one.channel} for one in spaces
        }
    elif len(spaces) > 1:
        subsets |= {space.key: {space.key} for space in spaces}
    return [(method, evidence.within(keys)) for method, keys in subsets.items()]
