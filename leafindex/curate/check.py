"""Check claimed labels: the index's own, or those of images from outside."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.answers import LabelCheck, Verdict
from leafindex.coordinator.copies import copies_of
from leafindex.coordinator.identify import joint_scores, run_stages
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.snapshot import Snapshot
from leafindex.curate.external import ExternalImage
from leafindex.errors import BadInputError
from leafindex.fit.cross_validation import CrossValidation, Groups, Remainder
from leafindex.fit.sample import groups_of
from leafindex.store.catalogue import Catalogue, Where
from leafindex.store.groups import joined
from leafindex.support.parallel import Rejected

_AGREES = 0.5
_DISAGREES = 0.1
_RIVAL = 0.4
_HOPELESS = 0.01  # disagrees even if the other labels split the rest


def check_own(
    validation: CrossValidation, group_by: str | None, where: Where | None
) -> Iterator[LabelCheck]:
    """Each group, with its copies, is left out of the gallery and of the metric while it is checked."""
    catalogue = validation.snapshot.catalogue
    if group_by:
        catalogue.matching({group_by: ""})  # refuses a field that no image has
    shared = catalogue.codes(group_by) if group_by else np.zeros(len(catalogue.alive), np.int32)
    groups, labels = groups_of(shared), catalogue.codes("label")
    left_out = Groups(groups_of(joined(shared, catalogue.codes("sighting"))))
    gallery, claiming = Remainder(validation.snapshot.voters(), labels), labels > 0
    for snapshot, ordinals in validation.folds(
        claiming & catalogue.matching(where), left_out.numbers, new_fusion=False
    ):
        ordinals = ordinals[np.lexsort((labels[ordinals], groups[ordinals]))]
        described = validation.descriptors(ordinals)
        for _, run in groupby(described, lambda one: (groups[one[0]], labels[one[0]])):
            members = dict(run)
            records = catalogue.records(list(members))
            name = records[0].fields().get(group_by or "source", records[0].source)
            images = [QueryImage.stored(name, descriptors) for descriptors in members.values()]
            with gallery.without(left_out.kin(list(members))):
                result = check_label(snapshot, images, str(records[0].label), gallery.allowed)
            yield result.model_copy(update={"ids": [record.id for record in records]})


def check_external(
    snapshot: Snapshot,
    external_images: Iterable[ExternalImage],
    group_by: str | None,
    rejected: Rejected,
) -> Iterator[LabelCheck]:
    groups: defaultdict[tuple[str, str], list[ExternalImage]] = defaultdict(list)

    def checked(name: str, label: str, members: list[ExternalImage]) -> LabelCheck:
        allowed = snapshot.voters().copy()
        for one in members:
            found = copies_of(snapshot, one.thumbnail, one.descriptors, snapshot.catalogue.alive)
            same = [*found] if one.twin is None else [one.twin, *found]
            allowed[with_sightings(snapshot.catalogue, same)] = False
        if group_by and (code := snapshot.catalogue.versions.column(group_by).code_of.get(name)):
            allowed &= snapshot.catalogue.codes(group_by) != code
        images = [QueryImage.stored(name, one.descriptors) for one in members]
        result = check_label(snapshot, images, label, allowed)
        return result.model_copy(update={"ids": [one.record.id for one in members]})

    for image in external_images:
        record = image.record
        if record.label is None:
            rejected(BadInputError(record.source, "it claims no label to check"))
        elif group_by and (name := record.fields().get(group_by)):
            groups[name, record.label].append(image)
        else:
            yield checked(record.source, record.label, [image])
    for (name, label), members in groups.items():
        yield checked(name, label, members)


def with_sightings(catalogue: Catalogue, ordinals: list[int]) -> NDArray[np.int64]:
    """These images, and all that share a sighting with one of them."""
    wanted = np.setdiff1d(catalogue.codes("sighting", ordinals), [0])
    shared = np.flatnonzero(np.isin(catalogue.codes("sighting"), wanted))
    return np.array([*ordinals, *shared], np.int64)


def check_label(
    snapshot: Snapshot, images: Sequence[QueryImage], claimed: str, allowed: NDArray[np.bool_]
) -> LabelCheck:
    """Weigh a claimed label against the allowed labelled images, using every channel."""
    catalogue = snapshot.catalogue
    stages = [snapshot.profile.channels]
    results = [one for image in images if (one := run_stages(snapshot, image, allowed, stages))]
    scores: dict[str, float] = {}
    confident = calibrated = False
    if results:
        joint, names = joint_scores(results), catalogue.values("label")
        labels = [str(names[code]) for code in joint.vote.labels]
        scores = dict(zip(labels, joint.probabilities.tolist(), strict=True))
        confident = joint.confident and labels[0] != claimed
        calibrated = joint.known is not None
    # Looking through every image for the label is the exception: mostly it has just had votes.
    referenced = claimed in scores or (allowed & catalogue.matching({"label": claimed})).any()
    score = scores.pop(claimed, 0.0)
    alternative, rival = next(iter(scores.items()), (None, 0.0))
    verdict: Verdict = "unsure"
    if not referenced:
        verdict = "no reference"
    elif score >= _AGREES:
        verdict = "agrees"
    elif score < (_DISAGREES if rival >= _RIVAL else _HOPELESS) and rival > score:
        verdict = "disagrees"
    return LabelCheck(
        subject=images[0].name,
        label=claimed,
        verdict=verdict,
        score=score,
        alternative=alternative,
        alternative_score=rival,
        alternative_confident=confident,
        calibrated=calibrated,
    )
