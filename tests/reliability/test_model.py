"""Two writers and everything they can do, against a plain dict."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import leafindex
from leafindex.records import image_id
from tests.reliability.tiny import create, image

writers, numbers, labels = st.integers(0, 1), st.integers(0, 5), st.sampled_from("abc")


class TwoWriters(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = Path(tempfile.mkdtemp())
        self.indexes = [create(self.scratch / "index") for _ in range(2)]
        self.live = {}
        self.removed = {}
        """The label it would come back with; None once it is erased."""

    def teardown(self):
        shutil.rmtree(self.scratch)

    @rule(writer=writers, number=numbers, label=labels)
    def add(self, writer, number, label):
        if number in self.removed:
            with pytest.raises(leafindex.RemovedError):
                self.indexes[writer].add(image(number))
        elif number in self.live:
            self.indexes[writer].add(image(number))
        else:
            self.live[number] = self.indexes[writer].add(image(number), label=label).label

    @rule(writer=writers)
    def nightly_ingest(self, writer):
        (folder := self.scratch / "photos" / "a").mkdir(parents=True, exist_ok=True)
        for number in (100, 101):
            (folder / f"{number}.png").write_bytes(image(number))
            if number not in self.removed:
                self.live.setdefault(number, "a")
        self.indexes[writer].ingest(folder.parent)

    @precondition(lambda self: self.live)
    @rule(writer=writers, data=st.data(), label=labels)
    def relabel(self, writer, data, label):
        number = data.draw(st.sampled_from(sorted(self.live)))
        self.indexes[writer].relabel(image_id(image(number)), label)
        self.live[number] = label

    @precondition(lambda self: self.live)
    @rule(writer=writers, data=st.data())
    def remove(self, writer, data):
        number = data.draw(st.sampled_from(sorted(self.live)))
        self.indexes[writer].remove(image_id(image(number)))
        self.removed[number] = self.live.pop(number)

    @precondition(lambda self: self.removed)
    @rule(writer=writers, data=st.data())
    def restore(self, writer, data):
        number = data.draw(st.sampled_from(sorted(self.removed)))
        self.indexes[writer].restore(image_id(image(number)))
        if label := self.removed.pop(number):
            self.live[number] = label

    @rule(writer=writers, how=st.sampled_from(["compact", "reindex"]))
    def rewrite(self, writer, how):
        getattr(self.indexes[writer], how)()
        self.removed = dict.fromkeys(self.removed)

    @rule(writer=writers)
    def reopen(self, writer):
        assert self.indexes[writer].verify() == []
        shutil.rmtree(self.scratch / "index" / "cache", ignore_errors=True)
        self.indexes[writer] = leafindex.open(self.scratch / "index")

    @invariant()
    def both_agree_with_the_dict(self):
        expected = sorted((image_id(image(number)), label) for number, label in self.live.items())
        for index in self.indexes:
            assert sorted((record.id, record.label) for record in index.records()) == expected
            assert sorted((one.id, one.label) for one in index.search(image(0)).matches) == expected


TestTwoWriters = TwoWriters.TestCase
TestTwoWriters.settings = settings(settings.get_profile("seeded"), stateful_step_count=30)
