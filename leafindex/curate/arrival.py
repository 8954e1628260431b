"""What follows the commit of one image or one new label: find its copies, and settle any hold.

A contributor's label is committed as held, so it cannot vote before this, nor if this fails.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from leafindex.coordinator.answers import LabelCheck
from leafindex.coordinator.copies import copies_of
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.snapshot import Snapshot
from leafindex.curate.check import check_label, with_sightings
from leafindex.curate.review import held_records
from leafindex.curate.sightings import join
from leafindex.curate.trust import Sender, reason_to_hold
from leafindex.errors import LeafIndexError
from leafindex.match.stored import stored_descriptors
from leafindex.records import UNCHECKED, Record
from leafindex.store.aliases import read_aliases
from leafindex.store.catalogue import Catalogue
from leafindex.store.edits import Edit
from leafindex.store.state import Commit
from leafindex.store.store import Store

_MOST_JUDGED_AGAIN = 20

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contribution:
    record: Record
    """Its `held` says whether the label waits for a curator, and why."""
    is_new: bool
    duplicates: list[Record] | None = None
    """Other images of the same leaf. None if the index could not be asked just then."""
    check: LabelCheck | None = None
    """What the index makes of the label that was sent, without the image's copies."""


@dataclass(frozen=True)
class Arrivals:
    store: Store
    newest: Callable[[], Snapshot]
    """Holds all that this process has written."""

    def examine(
        self, added: Contribution, name: str = "", sent: str | None = None, key: str | None = None
    ) -> Contribution:
        """`sent` is a label to report on, and `key` the sender whose uploads have no say in that."""
        try:
            snapshot = self.newest()
            image = _Image(snapshot, snapshot.catalogue.resolve(added.record.id), name)
            record = self._settle(image)
            label = read_aliases(snapshot.catalogue).get(sent or "", sent)
            check = image.check(label, Sender.of(snapshot.catalogue, key)) if label else None
        except (LeafIndexError, OSError) as error:  # the image is in, and the reply must say so
            _log.warning("%s was added unchecked: %s", added.record.id, error)
            return added
        now = self.store.catalogue
        copies = now.records([at for at in image.copies if now.alive[at]])
        return replace(added, record=record, duplicates=copies, check=check)

    def examine_unchecked(self) -> None:
        """Those that an outage or a crash left so."""
        for record in held_records(self.store.catalogue):
            if record.held == UNCHECKED:
                self.examine(Contribution(record, False))

    def _settle(self, image: _Image) -> Record:
        snapshot, record = image.snapshot, image.record
        verdicts: dict[int, tuple[Record, str | None]] = {}
        if record.held:
            before = Sender.of(snapshot.catalogue, record.owner)
            verdicts[image.ordinal] = record, (reason := image.reason_to_hold(before))
            sender = before.holding(image.ordinal) if reason else before
            # What slipped through before the key had a record would otherwise stay.
            if any(sender.often_held(one) > before.often_held(one) for one in (None, record.label)):
                voting = sender.sent[snapshot.voters()[sender.sent] & ~sender.confirmed]
                for earlier in (
                    _Image(snapshot, at) for at in voting[-_MOST_JUDGED_AGAIN:].tolist()
                ):
                    if earlier.record.rests_on_upload:
                        verdicts[earlier.ordinal] = earlier.record, earlier.reason_to_hold(sender)

        def plan(now: Catalogue) -> Commit | None:
            edit = join(Edit(now, None), [(image.ordinal, copy) for copy in image.copies])
            for at, (checked, reason) in verdicts.items():
                for stored in edit.fetch([at]) if now.described[at] >= 0 else ():
                    if stored.label == checked.label and stored.rests_on_upload:
                        edit.put(at, stored.model_copy(update={"held": reason}))
            return edit.commit()

        if not (verdicts or image.copies):
            return record
        now = self.store.commit(plan)
        return now.records([image.ordinal])[0] if now.alive[image.ordinal] else record


class _Image:
    """A stored image, and what a snapshot makes of it."""

    def __init__(self, snapshot: Snapshot, ordinal: int, name: str = "") -> None:
        catalogue = snapshot.catalogue
        self.snapshot, self.ordinal, self.record = (
            snapshot,
            ordinal,
            catalogue.records([ordinal])[0],
        )
        descriptors = stored_descriptors(catalogue, [ordinal], snapshot.profile.spaces)[ordinal]
        self._query = QueryImage.stored(name, descriptors)
        others = catalogue.described >= 0
        others[ordinal] = False
        self.copies = list(copies_of(snapshot, catalogue.thumbnail(ordinal), descriptors, others))
        self._same_leaf = with_sightings(catalogue, [ordinal, *self.copies])
        self._checks: dict[tuple[str, str | None], LabelCheck] = {}

    def check(self, label: str, sender: Sender) -> LabelCheck:
        if (label, sender.key) not in self._checks:
            others = sender.others(self.snapshot)
            others[self._same_leaf] = False
            check = check_label(self.snapshot, [self._query], label, others)
            self._checks[label, sender.key] = check.model_copy(update={"ids": [self.record.id]})
        return self._checks[label, sender.key]

    def reason_to_hold(self, sender: Sender) -> str | None:
        vouched = self._same_leaf[sender.others(self.snapshot)[self._same_leaf]]
        check = self.check(str(self.record.label), sender)
        return reason_to_hold(check, self.snapshot.catalogue.records(vouched), sender)
