import numpy as np
import pytest

import leafindex
from leafindex.evaluate.protocols import evaluate_identify, evaluate_retrieval
from leafindex.evaluate.retrieval import joint_patterns
from leafindex.store.edits import change_records
from tests.helpers import LABELS, LIGHT_PROFILE, leaf_bytes, run_cli

SIDECAR = "<Image><Type>Scan</Type><Author>a</Author><Taxon><Genus>Drawn</Genus><Species>{}</Species></Taxon></Image>"


def edit_all(index, change):
    change_records(
        index._store,
        lambda now: now.live_ordinals(),
        lambda one: one.model_copy(update=change(one)),
    )


def by_method(report):
    return {row["method"]: row for row in report.summary()}


def test_a_query_set_gives_scores_a_run_file_and_a_report(light, light_folder, tmp_path):
    queries, truth = tmp_path / "queries", tmp_path / "truth"
    for folder in (queries, truth):
        folder.mkdir()
    for number, (drawn, claimed) in enumerate(
        [("oak", "oak"), ("willow", "willow"), ("laurel", "&lt;b&gt;"), ("laurel", "birch")]
    ):
        (queries / f"{number}.jpg").write_bytes(leaf_bytes(f"Drawn {drawn}", 100 + number))
        (truth / f"{number}.xml").write_text(SIDECAR.format(claimed))
    light.rename({"Drawn laurel": "<script>"})
    files = ["--run-file", tmp_path / "run.txt", "--report", tmp_path / "report.html"]
    lines = run_cli(
        "evaluate", "identify", queries, "--truth", truth, *files, "--index", light_folder, "--json"
    ).lines
    assert [line["method"] for line in lines] == ["fused", "local", "shape"]
    assert (lines[0]["queries"], lines[0]["unknown"]) == (3, 1)
    assert (lines[0]["top1"], lines[0]["s_scan"]) == pytest.approx((2 / 3, 2 / 3))
    assert (tmp_path / "run.txt").read_text().startswith("0.jpg Drawn oak 1 ")
    page = (tmp_path / "report.html").read_text()
    assert "<i>Drawn birch</i> taken for <i>&lt;script&gt;</i>" in page
    assert page.count('src="data:image/') == page.count("src=") == 4


def test_an_index_of_queries_needs_only_the_same_channels(light, tmp_path):
    for name, settings in {
        "voters": "voters = 3\n" + LIGHT_PROFILE.read_text(),
        "fewer": '[[channels]]\nuse = "shape"',
    }.items():
        (profile := tmp_path / f"{name}.toml").write_text(settings)
        with leafindex.open(tmp_path / name, create=True, profile=profile) as queries:
            queries.add(leaf_bytes("Drawn oak", 100), label="Drawn oak")
    assert by_method(evaluate_identify(light, tmp_path / "voters"))["fused"]["top1"] == 1
    with pytest.raises(leafindex.UsageError, match="another way"):
        evaluate_identify(light, tmp_path / "fewer")


def test_a_plant_never_vouches_for_itself(light):
    edit_all(light, lambda record: {"plant": record.label if record.label == "Drawn oak" else None})
    fused = by_method(evaluate_identify(light))["fused"]
    assert (fused["queries"], fused["unknown"]) == (25, 5)
    assert fused["top1"] > 0.9


def test_labels_that_mean_nothing_score_at_chance(light):
    """They would not, if a query's own label taught the metric that ranks it."""
    edit_all(light, lambda record: {"label": record.source[-5]})
    assert by_method(evaluate_retrieval(light))["fused"]["top1"] < 0.3
    assert by_method(evaluate_identify(light))["fused"]["top1"] < 0.3


def test_own_vectors_are_scored_alone_and_fused(light, light_folder, tmp_path):
    records = list(light.records())
    names = ["/".join(record.source.split("/")[-2:]) for record in records]
    vectors = np.eye(6)[[LABELS.index(record.label) for record in records]] + np.random.default_rng(
        0
    ).normal(0, 0.05, (30, 6))
    np.savez(tmp_path / "mine.npz", names=names, vectors=vectors)
    options = [
        "--vectors",
        tmp_path / "mine.npz",
        "--report",
        tmp_path / "report.html",
        "--index",
        light_folder,
    ]
    lines = {
        line["method"]: line for line in run_cli("evaluate", "retrieval", *options, "--json").lines
    }
    assert (lines["vectors"]["map"], lines["vectors"]["bulls_eye"]) == (1, 1)
    assert lines["fused"]["map"] > lines["local"]["map"]
    assert (
        by_method(evaluate_identify(light, vectors=tmp_path / "mine.npz"))["vectors"]["top1"] == 1
    )
    np.savez(tmp_path / "few.npz", names=names[1:], vectors=vectors[1:])
    with pytest.raises(leafindex.BadInputError, match=f"no vector for .*{names[0]}"):
        evaluate_retrieval(light, vectors=tmp_path / "few.npz")


def test_a_joint_pattern_takes_one_leaf_of_each_part(light):
    edit_all(light, lambda record: {"extra": {"part": "ULULU"[int(record.source[-5])]}})
    catalogue = light._snapshots.catalogue()
    patterns = joint_patterns(catalogue, catalogue.alive, "part")
    assert patterns[:3].tolist() == [[0, 1], [2, 3], [5, 6]]
    fused = by_method(evaluate_retrieval(light, joint="part", untaught=True))["fused"]
    assert (fused["queries"], fused["top1"]) == (12, 1)
