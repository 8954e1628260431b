"""`serve`, `demo`, `duplicates` and the key commands, as real processes."""

import numpy as np

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.coordinator import copies
from tests.helpers import LIGHT_PROFILE, encoded, leaf_bytes, moved, run_cli, running
from tests.server.serving import PATIENCE, Client


def test_an_acknowledged_image_survives_a_kill_and_no_key_is_logged(light_folder, tmp_path):
    keys = ("--keys", tmp_path / "keys.json")
    key = run_cli("add-key", "ann", "--role", "contribute", *keys).stdout.strip()
    with running("serve", "--index", light_folder, *keys) as server, Client(server.url, key) as ann:
        assert server.url.startswith("http://127.0.0.1:")
        ann.post("/v2/identify/all", params={"api-key": key}, files={"images": leaf_bytes()})
        id = ann.add(leaf_bytes(), label="Survivor")["id"]
        run_cli("revoke-key", "ann", *keys)
        ann.read("/v1/status", 401)
        server.kill()
    assert "ann POST /v2/identify/all 200" in server.log
    assert key not in server.log
    with leafindex.open(light_folder) as index:
        assert (index.get(id).label, index.get(id).owner) == ("Survivor", "ann")


def test_key_commands_name_what_is_wrong(tmp_path):
    keys = ("--keys", tmp_path / "keys.json")
    run_cli("add-key", "ann", *keys)
    assert "already has" in run_cli("add-key", "ann", *keys, status=2).stderr
    assert "a name is" in run_cli("add-key", "a\nb", *keys, status=2).stderr
    assert "no key named" in run_cli("revoke-key", "bob", *keys, status=1).stderr


def test_the_demo_serves_when_asked_and_ends_in_a_script(tmp_path):
    leafindex.open(tmp_path / "demo.index", create=True, profile=LIGHT_PROFILE).close()
    done = run_cli("demo", "--folder", tmp_path, timeout=PATIENCE)
    assert "leafindex serve --index" in done.stderr
    with running("demo", "--folder", tmp_path, "--serve") as demo, Client(demo.url) as site:
        assert "<title>leafindex</title>" in site.get("/").text
        found = site.identify((tmp_path / "unseen.jpg").read_bytes())
    assert found["predictions"][0]["label"] == "Drawn oak"


def test_duplicates_lists_each_pair_once(light, light_folder, leaves):
    turned = light.add(encoded(moved(draw_leaf("Drawn oak", 1), degrees=70)), label="Other")
    light.remove(light.add(encoded(np.rot90(draw_leaf("Drawn alder", 1)).copy())).id)
    (line,) = run_cli("duplicates", "--index", light_folder, "--json").lines
    assert (line["id"], line["label"], line["its_label"]) == (turned.id, "Other", "Drawn oak")
    assert line["its_source"] == str(leaves / "Drawn oak" / "1.jpg")


def test_finding_duplicates_verifies_only_a_few_candidates_an_image(light, monkeypatch):
    compared = []
    monkeypatch.setattr(copies, "copy_score", lambda *pair, **_: compared.append(pair))
    light.add(encoded(np.rot90(draw_leaf("Drawn alder", 1)).copy()))
    assert list(light.duplicates()) == []
    assert 3 <= len(compared) <= 3 * len(light)
