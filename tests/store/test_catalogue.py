import datetime

import numpy as np
import pytest

import leafindex
from tests.helpers import leaf_bytes


def test_a_catalogue_never_changes(light):
    before = light._snapshots.catalogue()
    first, second = before.records([0, 1])
    light.relabel(first.id, "changed")
    light.remove(second.id)
    added = light.add(leaf_bytes(), label="changed")
    assert before.records([0, 1]) == [first, second]
    assert (before.count, before.find(second.id), before.find(added.id)) == (30, 1, None)
    assert "changed" not in before.counts("label")
    assert light.labels()["changed"] == 2


def test_every_field_comes_back_and_filters(empty):
    fields = {
        "kind": "scan-like",
        "date": "2011-03-04",
        "latitude": "43.5",
        "plant": "7",
        "höhe": "=1+1",
    }
    record = empty.add(leaf_bytes(), **fields)
    empty.add(leaf_bytes(seed=101), label="other")
    reopened = leafindex.open(empty._store.blobs.uri)
    assert (record.date, record.latitude) == (datetime.date(2011, 3, 4), 43.5)
    for name, value in (fields | {"label": ""}).items():
        assert list(reopened.records({name: value})) == [record]


@pytest.mark.parametrize(
    "fields", [{"latitude": 91}, {"date": "2019"}, {"kind": "drawing"}, {"label": "x" * 501}]
)
def test_a_wrong_field_is_named_and_nothing_is_stored(empty, fields):
    with pytest.raises(leafindex.BadInputError, match=next(iter(fields))):
        empty.add(leaf_bytes(), **fields)
    assert empty.info().commit == 0


@pytest.mark.parametrize("where", [0.001, 0.5, 0.9999])
def test_a_damaged_segment_is_named_and_never_served(light_folder, where):
    (segment,) = (light_folder / "segments").iterdir()
    data = bytearray(segment.read_bytes())
    data[int(where * len(data))] ^= 0xFF
    segment.write_bytes(data)
    with pytest.raises(leafindex.StoreError, match=f"{segment.name} fails its checksum"):
        leafindex.open(light_folder).search(leaf_bytes())


def test_many_records_come_in_the_order_asked_for_from_any_segments(light):
    for id in [record.id for record in light.records()][3::7]:
        light.relabel(id, "changed")
    catalogue = light._snapshots.catalogue()
    ordinals = np.random.default_rng(0).integers(30, size=100)
    assert catalogue.records(ordinals) == [catalogue.records([at])[0] for at in ordinals]
