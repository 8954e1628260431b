"""Check claimed labels: the index's own, or those of images from outside."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from leafindex.coordinator.answers import LabelCheck
from leafindex.coordinator.check import check_label
from leafindex.coordinator.follower import Snapshot
from leafindex.coordinator.subject import Subject
from leafindex.errors import BadInputError
from leafindex.fit.leaving_out import Groups, Remainder
from leafindex.fit.population import Population
from leafindex.fit.sample import groups_of
from leafindex.index.visitors import Rejected, Visitor
from leafindex.store.catalogue import Where


def check_own(
    population: Population, group_by: str | None, where: Where | None
) -> Iterator[LabelCheck]:
    """Each group is left out of the gallery and of the metric while it is judged."""
    catalogue = population.snapshot.catalogue
    if group_by:
        catalogue.matching({group_by: ""})  # refuses a field that no image has
    shared = catalogue.codes(group_by) if group_by else np.zeros(len(catalogue.alive), np.int32)
    groups, labels = groups_of(shared), catalogue.codes("label")
    grouped, gallery = Groups(groups), Remainder(population.snapshot.voters(), labels)
    for snapshot, ordinals in population.folds(
        population.snapshot.voters(where), groups, new_judges=False
    ):
        ordinals = ordinals[np.lexsort((labels[ordinals], groups[ordinals]))]
        described = population.descriptors(ordinals)
        for _, run in groupby(described, lambda one: (groups[one[0]], labels[one[0]])):
            members = dict(run)
            records = catalogue.records(list(members))
            name = records[0].fields().get(group_by or "source", records[0].source)
            subjects = [Subject.stored(name, descriptors) for descriptors in members.values()]
            with gallery.without(grouped.kin(list(members))):
                result = check_label(snapshot, subjects, str(records[0].label), gallery.allowed)
            yield result.model_copy(update={"ids": [record.id for record in records]})


def check_visitors(
    snapshot: Snapshot, visitors: Iterable[Visitor], group_by: str | None, rejected: Rejected
) -> Iterator[LabelCheck]:
    groups: defaultdict[tuple[str, str], list[Visitor]] = defaultdict(list)

    def judged(name: str, label: str, members: list[Visitor]) -> LabelCheck:
        allowed = snapshot.voters().copy()
        allowed[[one.twin for one in members if one.twin is not None]] = False
        if group_by and (code := snapshot.catalogue.versions.column(group_by).code_of.get(name)):
            allowed &= snapshot.catalogue.codes(group_by) != code
        subjects = [Subject.stored(name, one.descriptors) for one in members]
        result = check_label(snapshot, subjects, label, allowed)
        return result.model_copy(update={"ids": [one.record.id for one in members]})

    for visitor in visitors:
        record = visitor.record
        if record.label is None:
            rejected(BadInputError(record.source, "it claims no label to check"))
        elif group_by and (name := record.fields().get(group_by)):
            groups[name, record.label].append(visitor)
        else:
            yield judged(record.source, record.label, [visitor])
    for (name, label), members in groups.items():
        yield judged(name, label, members)
