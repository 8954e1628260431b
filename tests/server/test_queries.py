import base64
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.coordinator.snapshot import SnapshotLoader
from leafindex.describe.extractor import Extractor
from leafindex.server.running import Server
from leafindex.server.settings import Settings
from tests.helpers import LABELS, encoded, leaf_bytes
from tests.server.serving import PATIENCE, body, serving, until


def test_identify_answers_as_python_does(unchanging):
    expected = unchanging.service.index.identify(leaf_bytes(), top=3).model_dump(mode="json")
    assert unchanging.identify(leaf_bytes(), top=3) == expected | {"query": "leaf0.jpg"}
    assert expected["predictions"][0]["label"] == "Drawn oak"


def test_search_answers_as_python_does(unchanging):
    expected = unchanging.service.index.search(leaf_bytes()).model_dump(mode="json")["matches"]
    found = unchanging.search(leaf_bytes())
    assert [{name: match[name] for name in expected[0]} for match in found] == expected


def test_several_images_give_one_answer(unchanging):
    found = unchanging.identify(*(leaf_bytes("Drawn birch", seed) for seed in range(100, 105)))
    assert len(found["query"]) == 5
    assert found["predictions"][0]["label"] == "Drawn birch"


def test_filters_and_channels_apply(unchanging):
    where = ["label=Drawn alder", "label=Drawn willow"]
    found = unchanging.identify(leaf_bytes(), where=where, channels="shape")
    assert {one["label"] for one in found["predictions"]} == {"Drawn alder", "Drawn willow"}
    assert found["channels"] == ["shape"]


def test_concurrent_queries_answer_as_lone_ones_do(unchanging):
    images = [leaf_bytes(label) for label in LABELS]
    with ThreadPoolExecutor(len(images)) as pool:
        assert list(pool.map(unchanging.identify, images)) == list(map(unchanging.identify, images))


def test_pages_of_images_cover_each_once(unchanging):
    pages = [unchanging.read("/v1/images", limit=7)]
    while pages[-1]["next"] is not None:
        pages.append(unchanging.read("/v1/images", limit=7, before=pages[-1]["next"]))
    listed = [image["id"] for page in pages for image in page["images"]]
    assert listed[::-1] == [record.id for record in unchanging.service.index.records()]
    assert unchanging.read("/v1/images", id=listed[3:5])["total"] == 2
    assert unchanging.read("/v1/images", label="Drawn oak")["total"] == 5


def test_labels_are_counted_and_searched(unchanging):
    labels = unchanging.read("/v1/labels")["labels"]
    assert {one["label"]: one["images"] for one in labels} == unchanging.service.index.labels()
    (oak,) = unchanging.read("/v1/labels", contains="OAK")["labels"]
    assert Image.open(io.BytesIO(unchanging.get(oak["thumbnail"]).content)).size == (320, 320)


def test_explained_matches_follow_the_turn_between_two_pictures(unchanging, leaves):
    stored = unchanging.search((leaves / "Drawn oak" / "0.jpg").read_bytes())[0]
    turned = encoded(np.rot90(draw_leaf("Drawn oak", 0)).copy(), quality=90)
    found = body(unchanging.send_images("/v1/explain", turned, params={"example": stored["id"]}))
    here, there = (np.array(found[side]["points"]) for side in ("query", "example"))
    assert len(here) > 50
    assert np.median(np.abs(here - np.c_[there[:, 1], 1 - there[:, 0]])) < 0.01
    for figure in found.values():
        pixels = np.array(Image.open(io.BytesIO(base64.b64decode(figure["picture"].split(",")[1]))))
        rows, columns = np.nonzero(pixels[..., 2] < 160)
        box = np.array([[columns.min(), rows.min()], [columns.max(), rows.max()]]) / 320
        outline = np.array(figure["outline"])
        assert np.allclose([outline.min(axis=0), outline.max(axis=0)], box, atol=0.02)


def test_a_full_queue_answers_429_and_recovers(serve):
    site, release = serve(queue=1), threading.Event()
    executor, query = site.service.queries, site.service.index._queries.image
    room = site.service.index.threads + 1

    def held_up(*arguments, **options):
        release.wait(PATIENCE)
        return query(*arguments, **options)

    site.service.index._queries.image = held_up
    with ThreadPoolExecutor(room) as pool:
        admitted = [pool.submit(site.identify, leaf_bytes()) for _ in range(room)]
        until(lambda: executor.pending == room)
        refused, alive = site.send_images("/v1/identify", leaf_bytes()), site.get("/healthz")
        release.set()
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert alive.status_code == 200
    assert all(one.result()["predictions"] for one in admitted)
    assert site.identify(leaf_bytes())["predictions"]


def test_not_ready_until_the_models_are_loaded(light, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(Extractor, "load_networks", lambda _: loaded.wait(PATIENCE))
    with serving(light, wait=False) as site:
        statuses = [site.get(path).status_code for path in ("/healthz", "/readyz", "/v1/labels")]
        loaded.set()
        assert statuses == [200, 503, 503]
        until(lambda: site.get("/readyz").is_success)


def test_a_server_whose_models_cannot_load_stops_and_says_why(light, monkeypatch):
    def missing(_):
        raise leafindex.ModelError("no weights")

    monkeypatch.setattr(Extractor, "load_networks", missing)
    with pytest.raises(leafindex.ModelError, match="no weights"):
        Server(light, Settings(port=0)).run()


@pytest.mark.parametrize("fault", [OSError, leafindex.UnavailableError, leafindex.StoreError])
def test_an_outage_is_503_and_names_no_path(unchanging, monkeypatch, caplog, fault):
    def broken(_):
        raise fault("/srv/secret/segment is gone")

    monkeypatch.setattr(SnapshotLoader, "snapshot", broken)
    response = unchanging.send_images("/v1/identify", leaf_bytes())
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    assert "secret" not in response.text
    assert "/srv/secret/segment" in caplog.text


def test_metrics_time_every_stage(site):
    site.search(leaf_bytes())
    site.add(leaf_bytes())
    site.get("/no/such/page")
    families = text_string_to_metric_families(site.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    counted = [one.labels for one in samples if one.name.endswith("_count") and one.value == 1]
    stages = {"query queue", "decode", "describe local", "describe shape", "match"}
    assert {one.get("stage") for one in counted} >= stages | {"insert queue", "insert", "vet"}
    assert {"route": "search", "status": "200"} in counted
    assert {"route": "", "status": "404"} in counted
    assert next(one.value for one in samples if one.name == "leafindex_images") == 31
