import numpy as np
import pytest

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.describe.local.channel import Local
from leafindex.match.local.neighbours import NeighbourSearch
from leafindex.match.stored import SpaceDescriptors, stored_descriptors
from tests.helpers import moved


@pytest.mark.parametrize("recall", [0.5, 0.8])
def test_probing_reaches_its_recall_target(light, recall):
    snapshot = light._snapshots.snapshot()
    images = [
        one["local"]
        for one in stored_descriptors(
            snapshot.catalogue, range(30), snapshot.profile.spaces
        ).values()
    ]
    gallery = [image for at, image in enumerate(images) if at % 5]
    settings = Local(matching="neighbours", key_bits=12, neighbours=100, recall=recall)
    search, allowed = (
        NeighbourSearch(SpaceDescriptors(np.arange(24), gallery), settings),
        np.ones(24, bool),
    )
    queries = np.concatenate(images[::5])[::10]
    probed, exact = (search.neighbours(queries, allowed, exhaustive=mode) for mode in (False, True))
    found = [
        np.isin(truth, rows).mean() for (rows, _), (truth, _) in zip(probed, exact, strict=True)
    ]
    assert np.mean(found) == pytest.approx(recall, abs=0.07)


def test_the_papers_first_run_finds_a_turned_leaf(tmp_path, leaves):
    with leafindex.open(tmp_path / "index", create=True, profile="inria-run1") as index:
        assert index.search(draw_leaf("Drawn oak", 1)).matches == []
        index.ingest(leaves / "Drawn oak", leaves / "Drawn alder")
        found = index.search(moved(draw_leaf("Drawn oak", 1), degrees=90))
    assert found.matches[0].source == str(leaves / "Drawn oak" / "1.jpg")
