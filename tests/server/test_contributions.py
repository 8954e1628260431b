from concurrent.futures import ThreadPoolExecutor

import numpy as np

import leafindex
from leafindex.cli.drawn import draw_leaf
from tests.helpers import encoded, leaf_bytes, moved, run_cli
from tests.server.serving import body, serving, until


def test_a_new_label_is_durable_and_found_by_the_very_next_query(site, light_folder):
    added = site.add(leaf_bytes(), label="Quercus nova", external_id="obs/1", plot="B4")
    assert site.identify(leaf_bytes())["predictions"][0]["label"] == "Quercus nova"
    assert site.search(leaf_bytes())[0]["id"] == added["id"]
    assert added["check"]["verdict"] == "no reference"
    with leafindex.open(light_folder) as other:
        assert other.get("obs/1").extra == {"plot": "B4"}
    assert site.read("/v1/images/obs/1")["id"] == added["id"]
    assert site.get("/v1/images/obs/1/thumbnail").headers["content-type"] == "image/jpeg"


def test_an_empty_index_takes_its_first_image(empty):
    with serving(empty) as site:
        assert site.identify(leaf_bytes())["predictions"] == []
        assert site.read("/v1/labels") == {"labels": [], "total": 0}
        assert site.review()["state"] == "done"
        site.add(leaf_bytes(), label="First")
        assert site.identify(leaf_bytes(seed=101))["predictions"][0]["label"] == "First"


def test_the_same_bytes_again_answer_200(site):
    first = site.add(leaf_bytes(), label="Drawn oak")
    assert site.add(leaf_bytes(), 200, label="Drawn oak") == first
    assert (first["duplicates"], first["check"]["verdict"]) == ([], "agrees")
    assert site.read("/v1/status")["images"] == 31


def test_the_reply_flags_a_near_duplicate(site):
    copy = encoded(moved(draw_leaf("Drawn oak", 2), degrees=30, scale=0.9))
    (original,) = site.add(copy)["duplicates"]
    assert original["source"].endswith("2.jpg")
    assert original["label"] == "Drawn oak"


def test_the_reply_flags_a_label_that_the_index_disagrees_with(site):
    check = site.add(leaf_bytes("Drawn willow"), label="Drawn oak")["check"]
    assert (check["verdict"], check["alternative"]) == ("disagrees", "Drawn willow")


def test_a_label_sent_under_its_old_name_is_checked_under_the_new(site):
    site.service.index.rename({"Drawn oak": "Quercus"})
    added = site.add(leaf_bytes(), label="Drawn oak")
    assert (added["label"], added["check"]["verdict"]) == ("Quercus", "agrees")


def test_an_image_that_cannot_be_vetted_is_still_acknowledged(site, monkeypatch):
    def unavailable(*_):
        raise leafindex.UnavailableError("no answer from: shard 0")

    monkeypatch.setattr("leafindex.curate.arrival.copies_of", unavailable)
    added = site.add(leaf_bytes(), label="Drawn oak")
    assert (added["duplicates"], added["check"]) == (None, None)
    assert site.read(f"/v1/images/{added['id']}")["label"] == "Drawn oak"


def test_relabel_and_remove_act_at_once(site):
    id = site.add(leaf_bytes(), label="Before")["id"]
    site.change(id, label="After")
    assert site.identify(leaf_bytes())["predictions"][0]["label"] == "After"
    assert site.delete(f"/v1/images/{id}").status_code == 204
    assert id not in {match["id"] for match in site.search(leaf_bytes())}
    assert site.get(f"/v1/images/{id}/thumbnail").status_code == 404
    assert "leaf0.jpg: this image was removed" in site.add(leaf_bytes(), 409)["detail"]


def test_a_change_touches_only_what_it_names(site):
    id = site.add(leaf_bytes(), label="Oak", license="CC0", contributor="Ann", a="1", b="2")["id"]
    site.change(id, license=None, date="2024-05-01", extra={"a": "", "c": "3"})
    now = site.read(f"/v1/images/{id}")
    assert (now["label"], now["contributor"], now["license"]) == ("Oak", "Ann", None)
    assert (now["date"], now["extra"]) == ("2024-05-01", {"b": "2", "c": "3"})


def test_a_change_cannot_make_a_record_that_could_not_be_read_back(site):
    id = site.add(leaf_bytes(), label="Oak", plot="1")["id"]
    site.change(id, 422, extra={f"column {at}": "x" for at in range(300)})
    site.change(id, 422, label="\u0958" * 400)  # twice as long once normalised
    assert site.read(f"/v1/images/{id}")["label"] == "Oak"


def test_what_another_process_ingests_appears_without_a_restart(site, light_folder, tmp_path):
    (folder := tmp_path / "more" / "Late arrival").mkdir(parents=True)
    (folder / "leaf.jpg").write_bytes(leaf_bytes())
    run_cli("ingest", folder.parent, "--index", light_folder)
    until(lambda: site.identify(leaf_bytes())["predictions"][0]["label"] == "Late arrival")


def test_no_query_fails_while_images_are_inserted(site):
    images, query = [leaf_bytes("Drawn alder", seed) for seed in range(100, 106)], leaf_bytes()
    with ThreadPoolExecutor(3) as pool:
        inserts = [pool.submit(site.add, image, label="Drawn alder") for image in images]
        for insert in inserts:
            assert site.identify(query)["predictions"][0]["label"] == "Drawn oak"
            insert.result()
    assert site.read("/v1/images", label="Drawn alder")["total"] == 11


def test_review_lists_duplicates_and_mislabels_until_they_are_dealt_with(site):
    assert site.read("/v1/review")["state"] == "not started"
    wrong = site.add(leaf_bytes("Drawn willow"), label="Drawn oak")["id"]
    turned = encoded(np.rot90(draw_leaf("Drawn oak", 2)).copy())
    copy = site.add(turned, label="Drawn oak")["id"]
    found = site.review()
    (pair,) = [one for one in found["duplicates"] if one["later"]["id"] == copy]
    assert pair["earlier"]["source"].endswith("2.jpg")
    suspects = {one["images"][0]["id"]: one["alternative"] for one in found["mislabels"]}
    assert suspects[wrong] == "Drawn willow"
    site.change(wrong, label="Drawn oak")  # the curator knows better
    site.delete(f"/v1/images/{copy}")
    left = body(site.get("/v1/review"))
    assert left["duplicates"] == [one for one in found["duplicates"] if one != pair]
    assert {one["images"][0]["id"] for one in left["mislabels"]} == suspects.keys() - {wrong}


def test_a_held_upload_says_why_and_is_listed_until_a_curator_confirms_it(keyed):
    image = leaf_bytes("Drawn willow")
    sent = keyed.ann.add(image, label="Drawn oak")
    assert sent["held"] == "it looks like Drawn willow, not like Drawn oak"
    assert keyed.reader.search(image)[0]["id"] == sent["id"]
    assert keyed.reader.identify(image)["predictions"][0]["label"] == "Drawn willow"
    assert keyed.ann.change(sent["id"], label="Drawn oak")["held"] == sent["held"]
    (listed,) = keyed.curator.read("/v1/review")["held"]
    assert (listed["id"], listed["owner"]) == (sent["id"], "ann")
    assert keyed.curator.change(sent["id"], label="Drawn oak")["held"] is None
    assert keyed.curator.read("/v1/review")["held"] == []
