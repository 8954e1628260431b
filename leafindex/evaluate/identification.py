"""How often `identify` is right: on a query set, or leaving each plant of the index out in turn."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from statistics import fmean

import numpy as np

from leafindex.coordinator.answers import Identification
from leafindex.coordinator.identify import identify
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.snapshot import Snapshot
from leafindex.curate.external import ExternalImage
from leafindex.describe.channel import Descriptors
from leafindex.errors import NotFoundError
from leafindex.evaluate.own_vectors import OwnVectors
from leafindex.evaluate.scores import calibration_error, imageclef_score
from leafindex.fit.cross_validation import CrossValidation, Groups, Remainder
from leafindex.fit.sample import groups_of
from leafindex.records import Record
from leafindex.store.catalogue import Where

FUSED, UNSTOPPED = "fused", "fused, no early stop"
TOP = 10


@dataclass(frozen=True)
class Question:
    record: Record
    descriptors: Descriptors
    snapshot: Snapshot
    gallery: Remainder
    """True of this question only until the next is drawn."""
    thumbnail: bytes | None = None
    """None for an image of the index."""


@dataclass
class IdentifyReport:
    records: list[Record] = field(default_factory=list)
    answers: defaultdict[str, list[Identification]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """By method, one for each record."""
    has_reference: list[bool] = field(default_factory=list)
    """Whether the gallery held the query's label. Only those queries count towards accuracy."""
    thumbnails: dict[str, bytes] = field(default_factory=dict)
    """Of misidentified queries from outside the index, by id."""

    def scored(self, method: str) -> list[tuple[Record, Identification]]:
        rows = zip(self.records, self.answers[method], self.has_reference, strict=True)
        return [(record, answer) for record, answer, counted in rows if counted]

    def summary(self) -> list[dict[str, str | float | None]]:
        """One row for each method."""
        if not any(self.has_reference):
            raise NotFoundError("no query has a label that the index holds from another plant")
        return [self._summary(method) for method in self.answers]

    def _summary(self, method: str) -> dict[str, str | float | None]:
        scored = self.scored(method)
        right = [rank_of(record, answer) == 1 for record, answer in scored]
        by_kind = {}
        for kind in sorted(
            {record.kind or "" for record, _ in scored}, key=lambda kind: (kind[:1] != "s", kind)
        ):
            rows = [i for i, (record, _) in enumerate(scored) if (record.kind or "") == kind]
            by_kind[kind] = imageclef_score([scored[i][0] for i in rows], [right[i] for i in rows])
        sure = [hit for hit, (_, answer) in zip(right, scored, strict=True) if answer.confident]
        rest = zip(self.answers[method], self.has_reference, strict=True)
        unknown = [answer.confident for answer, counted in rest if not counted]
        return {
            "method": method,
            "queries": len(scored),
            "top1": fmean(right),
            "top5": fmean(rank_of(record, answer) <= 5 for record, answer in scored),
            "s": fmean(by_kind.values()),
            **{f"s_{kind.replace('-', '_')}": score for kind, score in by_kind.items() if kind},
            "ece": calibration_error([top_score(answer) for _, answer in scored], right),
            "confident": len(sure) / len(scored),
            "right_if_confident": fmean(sure) if sure else None,
            **({"unknown": len(unknown), "unknown_confident": fmean(unknown)} if unknown else {}),
        }

    def run_file(self) -> str:
        """ImageCLEF's format: `<image.jpg> <Genus> <species> <rank> <score>`."""
        return "".join(
            f"{PurePath(record.source).name} {prediction.label} {rank} {prediction.score:.6f}\n"
            for record, answer in zip(self.records, self.answers[FUSED], strict=True)
            for rank, prediction in enumerate(answer.predictions, 1)
        )


def rank_of(record: Record, answer: Identification) -> float:
    labels = [prediction.label for prediction in answer.predictions]
    return labels.index(record.label) + 1 if record.label in labels else np.inf


def top_score(answer: Identification) -> float:
    return answer.predictions[0].score if answer.predictions else 0.0


def own_questions(validation: CrossValidation, where: Where | None) -> Iterator[Question]:
    catalogue, gallery = validation.snapshot.catalogue, validation.snapshot.voters(where)
    plants = Groups(groups_of(catalogue.groups()))
    others = Remainder(gallery, catalogue.codes("label"))
    for snapshot, ordinals in validation.folds(gallery, plants.numbers, new_fusion=True):
        for record, (at, found) in zip(
            catalogue.iterate(ordinals), validation.descriptors(ordinals), strict=True
        ):
            with others.without(plants.kin([at])):
                yield Question(record, found, snapshot, others)


def external_questions(
    validation: CrossValidation,
    external_images: Iterable[ExternalImage],
    where: Where | None,
    vectors: OwnVectors | None,
) -> Iterator[Question]:
    snapshot = (
        validation.taught_by(validation.snapshot.catalogue.alive)
        if vectors
        else validation.snapshot
    )
    others = Remainder(snapshot.voters(where), snapshot.catalogue.codes("label"))
    for image in external_images:
        descriptors = image.descriptors | (vectors.of(image.record) if vectors else {})
        with others.without([] if image.twin is None else [image.twin]):
            yield Question(image.record, descriptors, snapshot, others, image.thumbnail)


def answer_all(questions: Iterable[Question], advance: Callable[[int], None]) -> IdentifyReport:
    report = IdentifyReport()
    for question in questions:
        record, snapshot = question.record, question.snapshot
        names = snapshot.profile.channel_names
        methods: dict[str, Sequence[str] | None] = {FUSED: None}
        if len(snapshot.profile.stages()) > 1:
            methods[UNSTOPPED] = names
        if len(names) > 1:
            methods |= {name: [name] for name in names}
        image = QueryImage.stored(record.source, question.descriptors)
        for method, channels in methods.items():
            report.answers[method].append(
                identify(snapshot, [image], question.gallery.allowed, top=TOP, channels=channels)
            )
        report.records.append(record)
        label = snapshot.catalogue.versions.column("label").code_of.get(record.label, 0)
        report.has_reference.append(question.gallery.images_of(label) > 0)
        if question.thumbnail and rank_of(record, report.answers[FUSED][-1]) > 1:
            report.thumbnails[record.id] = question.thumbnail
        advance(len(report.records))
    return report
