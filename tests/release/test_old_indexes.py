"""Indexes written by earlier releases open whole. Never change the files beside this one."""

import shutil
from pathlib import Path

import pytest

import leafindex
from leafindex.sources.part import Item, ItemList
from tests.helpers import leaf_bytes

WRITTEN = {
    "format-1/standard": {"Drawn alder": 1, "relabelled": 1, "renamed": 1},
    "format-1/fast": {
        "Drawn alder": 1,
        "Drawn birch": 6,
        "Drawn laurel": 6,
        "Drawn willow": 4,
        "relabelled": 1,
        "renamed": 5,
    },
}
WRITTEN |= {name.replace("-1", "-2"): labels for name, labels in WRITTEN.items()}


@pytest.mark.parametrize("name", WRITTEN)
def test_a_released_index_opens_whole(name, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / name, tmp_path / "index")
    with leafindex.open(folder, device="cpu", profile=name.partition("/")[2]) as index:
        assert (index.verify(), index.labels()) == ([], WRITTEN[name])
        assert (index.get("upload").extra, str(index.get("Drawn oak 1").date)) == (
            {"site": "north"},
            "2027-01-02",
        )
        assert index.thumbnail("upload").startswith(b"\xff\xd8")
        for (
            channel
        ) in index.info().channels:  # today's descriptors still compare with the stored ones
            best = index.search(leaf_bytes("Drawn oak", 1), channels=[channel]).matches[0]
            assert (best.external_id, best.score > 0.7) == ("Drawn oak 1", True)
        assert index.identify(leaf_bytes("Drawn oak")).predictions[0].label == "renamed"
        with pytest.raises(leafindex.RemovedError):
            index.add(leaf_bytes("Drawn willow", 0))
        assert index.add(leaf_bytes(), label="Drawn oak").label == "renamed"


def test_format_1_knows_a_tagged_file_and_keeps_its_removals_for_a_month(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format-1/fast", tmp_path / "index")
    with leafindex.open(folder, device="cpu") as index:
        known = index.get("Drawn willow 1")
        tagged = Item(
            known.source,
            "2",
            {"label": "Drawn willow"},
            lambda: leaf_bytes("Drawn willow", 1) + b"tag",
        )
        report = index._writer.ingest([ItemList((tagged,))], update=True)
        assert (report.added, report.replaced, index.get("Drawn willow 1").label) == (
            0,
            [],
            "relabelled",
        )
        assert [one.action for one in index.history()][:4] == ["ingest", "remove", "rename", "edit"]
        index.compact()
        assert index.restore("Drawn oak 0")[0].external_id == "Drawn oak 0"
        assert (index.info().format_version, index.verify()) == (2, [])
        index.remove("Drawn birch 1", purge=True)
        with pytest.raises(leafindex.RemovedError):
            index.add(leaf_bytes("Drawn birch", 1) + b"tag")


def test_format_2_keeps_its_history_and_can_undo_it(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format-2/fast", tmp_path / "index")
    with leafindex.open(folder, device="cpu") as index:
        assert [index.undo().action for _ in range(3)] == ["undo"] * 3
        labels = [index.get(name).label for name in ("Drawn oak 0", "Drawn willow 1")]
        assert (labels, index.aliases(), index.verify()) == (["Drawn oak", "Drawn willow"], {}, [])
