"""Two writers and everything that they and the owner of the files can do, against a plain model."""

import shutil
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import leafindex
from leafindex.records import image_id
from tests.reliability.tiny import create, image

writers, numbers, labels = st.integers(0, 1), st.integers(0, 5), st.sampled_from("abc")
DAY = 86_400


@dataclass(frozen=True)
class Image:
    claim: str
    """Its source's label, under the renames so far."""
    curated: str | None = None
    removed: float | None = None
    erased: bool = False

    @property
    def label(self):
        return self.curated or self.claim


class TwoWriters(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch, self.days = Path(tempfile.mkdtemp()), 0
        self.clock = patch.object(time, "time", lambda now=time.time: now() + self.days * DAY)
        self.clock.start()
        self.indexes = [create(self.scratch / "index") for _ in range(2)]
        self.images, self.files, self.aliases = {}, {}, {}
        self.before_last = None
        """The images and aliases that `undo` would bring back, while nothing else has changed."""
        self.serial = 100

    def teardown(self):
        self.clock.stop()
        shutil.rmtree(self.scratch)

    def live(self):
        return sorted(number for number, one in self.images.items() if one.removed is None)

    def live_files(self):
        return sorted(self.files.keys() & self.live())

    def change(self, number, **changes):
        self.images[number] = replace(self.images[number], **changes)

    def remember(self):
        self.before_last = dict(self.images), dict(self.aliases)

    def save(self, number, path, tag=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.serial += 1
        path.write_bytes(image(number, tag and "x" * self.serial))
        self.files[number] = path

    def ingest(self, writer):
        self.before_last = None
        report = self.indexes[writer].ingest(self.scratch / "photos", update=True)
        assert (report.conflicts, report.rejections) == ({}, [])
        return report

    @rule(writer=writers, number=numbers, label=labels)
    def add(self, writer, number, label):
        self.before_last = None
        if number in self.images and number not in self.live():
            with pytest.raises(leafindex.RemovedError):
                self.indexes[writer].add(image(number, "tagged"))
        elif number in self.images:
            self.indexes[writer].add(image(number, "tagged"))
        else:
            self.indexes[writer].add(image(number), label=label)
            self.images[number] = Image(self.aliases.get(label, label))

    @rule(writer=writers, label=labels)
    def new_file(self, writer, label):
        self.save(number := self.serial, self.scratch / "photos" / label / f"{number}.png")
        self.images[number] = Image(self.aliases.get(label, label))
        assert self.ingest(writer).added == 1

    @precondition(lambda self: self.files)
    @rule(writer=writers)
    def retag(self, writer):
        for number, path in self.files.items():
            self.save(number, path, tag=True)
        assert self.ingest(writer).added == 0

    @precondition(live_files)
    @rule(writer=writers, data=st.data())
    def rescan(self, writer, data):
        old = data.draw(st.sampled_from(self.live_files()))
        self.save(new := self.serial, self.files.pop(old))
        self.images[new] = self.images[old]
        self.change(old, removed=self.days)
        assert len(self.ingest(writer).replaced) == 1

    @precondition(live_files)
    @rule(writer=writers, data=st.data(), label=labels)
    def move(self, writer, data, label):
        number = data.draw(st.sampled_from(self.live_files()))
        old = self.files[number]
        old.unlink()
        self.save(number, self.scratch / "photos" / label / f"moved-{self.serial}.png")
        if label != old.parent.name:
            self.change(number, claim=self.aliases.get(label, label))
        self.ingest(writer)
        assert self.indexes[writer].get(image_id(image(number))).source == str(self.files[number])

    @precondition(live)
    @rule(writer=writers, data=st.data(), label=labels)
    def correct(self, writer, data, label):
        number, wanted = data.draw(st.sampled_from(self.live())), self.aliases.get(label, label)
        if self.images[number].curated != wanted:
            self.remember()
        self.indexes[writer].relabel(image_id(image(number)), label)
        self.change(number, curated=wanted)

    @precondition(live)
    @rule(writer=writers, data=st.data(), new=labels)
    def rename(self, writer, data, new):
        old = self.images[data.draw(st.sampled_from(self.live()))].label
        if old != new:
            self.remember()
            self.indexes[writer].rename({old: new})
            names = {old: new}
            for number, one in self.images.items():
                self.change(
                    number,
                    claim=names.get(one.claim, one.claim),
                    curated=names.get(one.curated, one.curated),
                )
            self.aliases = {a: names.get(b, b) for a, b in self.aliases.items() if a != new} | names

    @precondition(live)
    @rule(writer=writers, data=st.data())
    def remove(self, writer, data):
        number = data.draw(st.sampled_from(self.live()))
        self.remember()
        self.indexes[writer].remove(image_id(image(number)))
        self.change(number, removed=self.days)

    @precondition(lambda self: self.before_last)
    @rule(writer=writers)
    def undo(self, writer):
        self.indexes[writer].undo()
        (self.images, self.aliases), self.before_last = self.before_last, None

    @precondition(
        lambda self: any(one.removed is not None and not one.erased for one in self.images.values())
    )
    @rule(writer=writers, data=st.data())
    def restore(self, writer, data):
        kept = [n for n, one in self.images.items() if one.removed is not None and not one.erased]
        number, self.before_last = data.draw(st.sampled_from(kept)), None
        assert len(self.indexes[writer].restore(image_id(image(number)))) == 1
        self.change(number, removed=None)

    @rule(days=st.sampled_from([7, 28]))
    def wait(self, days):
        self.days += days

    @rule(writer=writers, how=st.sampled_from(["compact", "reindex"]))
    def rewrite(self, writer, how):
        fileless = [number for number in self.images if number >= 100 and number not in self.files]
        if how == "reindex" and set(fileless) & set(self.live()):
            with pytest.raises(leafindex.MissingSourcesError):
                self.indexes[writer].reindex()
            return
        getattr(self.indexes[writer], how)()
        for number, one in self.images.items():
            unreadable = how == "reindex" and number in fileless
            if one.removed is not None and (self.days - one.removed > 30 or unreadable):
                self.change(number, erased=True)
                self.before_last = None

    @rule(writer=writers)
    def reopen(self, writer):
        assert self.indexes[writer].verify() == []
        shutil.rmtree(self.scratch / "index" / "cache", ignore_errors=True)
        self.indexes[writer] = leafindex.open(self.scratch / "index")

    @invariant()
    def both_agree_with_the_model(self):
        expected = sorted(
            (image_id(image(number)), self.images[number].label) for number in self.live()
        )
        restorable = {
            image_id(image(number))
            for number, one in self.images.items()
            if one.removed is not None and not one.erased and self.days - one.removed < 30
        }
        for index in self.indexes:
            assert sorted((record.id, record.label) for record in index.records()) == expected
            assert (
                sorted((one.id, one.label) for one in index.search(image(0), top=50).matches)
                == expected
            )
            assert ({one.record.id for one in index.removed()}, index.aliases()) == (
                restorable,
                self.aliases,
            )


TestTwoWriters = TwoWriters.TestCase
TestTwoWriters.settings = settings(settings.get_profile("seeded"), stateful_step_count=30)
