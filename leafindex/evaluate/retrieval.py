"""How well `search` ranks: each image in turn queries the rest, with its plant left out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.follower import Snapshot
from leafindex.coordinator.search import ranked
from leafindex.describe.channel import Descriptors
from leafindex.errors import NotFoundError, UsageError
from leafindex.evaluate.identification import FUSED
from leafindex.evaluate.scores import bulls_eye, precision_at_recalls, precisions
from leafindex.fit.population import Population
from leafindex.fit.sample import groups_of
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
    mistakes: list[tuple[int, int]] = field(default_factory=list)
    """Ordinals of a query and of its wrong first match."""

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
    population: Population,
    where: Where | None,
    joint: str | None,
    untaught: bool,
    advance: Callable[[int], None],
) -> RetrievalReport:
    catalogue, report = population.snapshot.catalogue, RetrievalReport()
    chosen, plants = population.snapshot.voters(where), groups_of(catalogue.codes("plant"))
    patterns = (
        joint_patterns(catalogue, chosen, joint) if joint else np.flatnonzero(chosen)[:, None]
    )
    groups = plants.copy()
    groups[patterns] = plants[patterns[:, :1]]  # a joint pattern is held out whole
    leads, labels = np.zeros_like(chosen), catalogue.codes("label")[patterns[:, 0]]
    leads[patterns[:, 0]] = True
    row_of = {int(pattern[0]): row for row, pattern in enumerate(patterns)}
    folds = (
        [(population.untaught(), np.flatnonzero(leads))]
        if untaught
        else population.folds(leads, groups, new_judges=True)
    )
    for snapshot, ordinals in folds:
        rows = [row_of[ordinal] for ordinal in ordinals.tolist()]
        described = (found for _, found in population.descriptors(patterns[rows].ravel()))
        for row in rows:
            parts = list(islice(described, patterns.shape[1]))
            others = ~np.isin(plants[patterns], plants[patterns[row]]).any(axis=1)
            if not (relevant := int((labels[others] == labels[row]).sum())):
                continue
            depth = len(patterns) if joint else max(_DEPTH, 2 * relevant + 1)
            for method, evidence in _by_method(
                snapshot, _gather(snapshot, parts, patterns[others], depth)
            ):
                order = evidence.ordinals[ranked(snapshot, evidence)[0]]
                hits = catalogue.codes("label", order) == labels[row]
                report.add(method, hits, relevant)
                if method == FUSED and len(hits) and not hits[0]:
                    report.mistakes.append((int(patterns[row, 0]), int(order[0])))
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


def _gather(
    snapshot: Snapshot, parts: Sequence[Descriptors], patterns: NDArray[np.int64], depth: int
) -> Evidence:
    """Evidence on patterns, named by their first image. Adding L1 distances concatenates the parts."""
    spaces = snapshot.profile.spaces
    total = np.zeros((len(spaces), len(patterns)), np.float32)
    for descriptors, members in zip(parts, patterns.T, strict=True):
        allowed = np.zeros(len(snapshot.catalogue.alive), bool)
        allowed[members] = True
        evidence = snapshot.gallery.gather(descriptors, allowed, depth)
        distances = np.full((len(spaces), len(allowed)), np.nan, np.float32)
        rows = np.array([spaces.index(space) for space in evidence.spaces], np.int64)
        distances[np.ix_(rows, evidence.ordinals)] = evidence.distances
        total += distances[:, members]
    return Evidence(spaces, patterns[:, 0], total, np.isfinite(total.sum(axis=0))).within(
        {space.key for space in spaces}
    )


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
