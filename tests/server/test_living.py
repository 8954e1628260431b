"""Removals, conflicts and a replaced index, over HTTP."""

import shutil

import leafindex
from tests.helpers import LIGHT_PROFILE, leaf_bytes
from tests.server.serving import body, until
from tests.sources.helpers import write


def test_a_removal_is_restored_by_its_sender_or_a_curator(keyed, light):
    id = keyed.ann.add(leaf_bytes(), external_id="obs/1")["id"]
    assert keyed.ann.delete("/v1/images/obs/1").status_code == 204
    light.compact()
    for other in (keyed.bob, keyed.reader):
        body(other.post("/v1/images/obs/1/restore"), 403)
    assert body(keyed.ann.post("/v1/images/obs/1/restore"))["id"] == id
    body(keyed.ann.post(f"/v1/images/{id}/restore"), 404)
    keyed.curator.delete(f"/v1/images/{id}")
    body(keyed.ann.post(f"/v1/images/{id}/restore"), 403)
    assert body(keyed.curator.post(f"/v1/images/{id}/restore"))["owner"] == "ann"


def test_curators_list_conflicts_with_every_claim(keyed, light, tmp_path):
    light.ingest(write(tmp_path / "in", dict.fromkeys(["ash/1.jpg", "elm/1.jpg"], leaf_bytes())))
    (found,) = keyed.curator.read("/v1/images", where="conflict=yes")["images"]
    claims = [(one["label"], one["source"][-9:]) for one in found["claims"]]
    assert claims == [("ash", "ash/1.jpg"), ("elm", "elm/1.jpg")]
    assert "claims" not in keyed.reader.read(f"/v1/images/{found['id']}")


def test_a_server_refuses_once_its_index_is_built_again(site, light_folder):
    shutil.rmtree(light_folder)
    with leafindex.open(light_folder, create=True, profile=LIGHT_PROFILE) as new:
        for seed in range(3):
            new.add(leaf_bytes(seed=seed))
            site.add(leaf_bytes(), 503)
        until(lambda: site.get("/readyz").status_code == 503)
        assert (len(new), new.verify()) == (3, [])
