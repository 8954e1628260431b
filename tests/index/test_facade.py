"""What the commands and routes do, from Python."""

import shutil
import threading

import numpy as np
import pyarrow.parquet as pq
import pytest

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.match.local.hash_table import HashTable
from leafindex.match.vectors import shard
from tests.helpers import LIGHT_PROFILE, leaf_bytes, moved, run_cli


def test_identify_each_answers_in_order_and_passes_bad_files_on(light):
    images = [leaf_bytes(label) for label in ("Drawn oak", "Drawn willow", "Drawn birch")]
    rejections = []
    found = light.identify_each([images[0], b"", *images[1:]], top=2, rejected=rejections.append)
    assert list(found) == [light.identify(image, top=2) for image in images]
    assert [error.reason for error in rejections] == ["the file is empty"]
    with pytest.raises(leafindex.BadInputError):
        list(light.identify_each([b""]))


def test_identify_each_streams(light):
    def endless():
        while True:
            yield leaf_bytes()

    assert next(light.identify_each(endless())).predictions[0].label == "Drawn oak"


def test_embed_gives_the_vectors_that_export_does(light, tmp_path):
    light.export(tmp_path / "all.parquet", vectors=True)
    row = pq.read_table(tmp_path / "all.parquet").to_pylist()[0]
    (vectors,) = light.embed(row["source"])
    assert vectors.keys() == {"shape/fragments", "shape/geometry"}
    for key, vector in vectors.items():
        assert np.array_equal(vector, row[f"vector:{key}"])


def test_duplicates_explain_and_review(light, leaves):
    original = light.search(leaves / "Drawn oak" / "0.jpg").matches[0]
    copy = light.add(moved(draw_leaf("Drawn oak", 0), degrees=20), label="Drawn willow")
    (pair,) = light.duplicates()
    assert (pair.earlier.id, pair.later.id) == (original.id, copy.id)
    mine, theirs = light.explain(original.source, copy.id)
    assert len(mine.points) == len(theirs.points) > 40
    progress = []
    first, *suspects = light.review(progress.append)
    assert (first, progress[-1]) == (pair, 1)
    assert [copy.id] in [check.ids for check in suspects]


def test_configure_is_one_commit_and_needs_no_source(empty, leaves, tmp_path):
    empty.ingest(shutil.copytree(leaves, tmp_path / "photos"))
    shutil.rmtree(tmp_path / "photos")
    before, server = empty._store.catalogue.state, leafindex.open(empty.uri)
    assert len(server.identify(leaf_bytes()).predictions) > 1
    changes = {"voters": 1, "vote": "count", "probes": 4, "least_stops": [0.9], "stage.local": 1}
    assert empty.configure(changes).items() >= changes.items()
    after = empty._store.catalogue.state
    assert (after.commit, after.segments) == (before.commit + 1, before.segments)
    assert len(server.identify(leaf_bytes()).predictions) == 1
    empty.configure(changes)
    assert (empty.info().commit, empty.verify()) == (after.commit, [])
    with leafindex.open(empty.uri, profile=LIGHT_PROFILE) as nightly:
        assert nightly.configure()["voters"] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"points": 100}, "not a search setting"), ({"voters": 0}, "voters"), ({"vote": 3}, "vote")],
)
def test_configure_refuses_what_it_cannot_change(light, change, cause):
    commit = light.info().commit
    with pytest.raises(leafindex.UsageError, match=cause):
        light.configure({"probes": 4} | change)
    assert light.info().commit == commit


def test_the_configure_command(empty):
    changes = ["least_stops=0.9,0.8", "vote=count", "key_bits=", "learn=false"]
    (line,) = run_cli("configure", *changes, "--index", empty.uri, "--json").lines
    assert line == empty.configure()
    assert [line[name] for name in ("least_stops", "vote", "key_bits", "learn")] == [
        [0.9, 0.8],
        "count",
        None,
        False,
    ]


def test_a_later_stage_verifies_no_image_again(light, monkeypatch):
    light.configure({"stage.shape": 1, "least_stops": 1})
    verified, count = [], shard.count_inliers

    def counting(*arguments):
        verified.extend(arguments[-1][:, 0].tolist())
        return count(*arguments)

    monkeypatch.setattr(shard, "count_inliers", counting)
    assert light.identify(leaf_bytes()).channels == ["local", "shape"]
    assert len(verified) == len(set(verified)) == len(light)


def test_the_hash_table_and_the_shards_are_asked_side_by_side(light, monkeypatch):
    both = threading.Barrier(2, timeout=30)
    for kind in (shard.Shard, HashTable):
        monkeypatch.setattr(
            kind, "shortlist", lambda *given, ask=kind.shortlist: (both.wait(), ask(*given))[1]
        )
    assert light.search(leaf_bytes()).matches[0].label == "Drawn oak"


def test_a_check_says_whether_its_scores_are_probabilities(light, empty):
    empty.add(leaf_bytes(seed=101), label="Drawn oak")
    checks = [
        index.contribute(leaf_bytes(), {"label": "Drawn oak"}).check for index in (light, empty)
    ]
    assert [check.calibrated for check in checks] == [True, False]
