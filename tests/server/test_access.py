import io
import logging

import httpx
import pytest
from PIL import Image

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.server.keys import add_key, revoke_key
from leafindex.server.running import Server
from leafindex.server.settings import Settings
from tests.helpers import encoded, leaf_bytes
from tests.server.serving import Client, body

SECRETS = {"latitude": "43.59123", "longitude": "3.25836", "locality": "Ravine", "plant": "Tree9"}


def located_leaf():
    exif = Image.Exif()
    exif[0x010E] = "Ravine"
    exif.get_ifd(0x8825)[2] = (43.0, 35.0, 28.0)
    return encoded(draw_leaf("Drawn oak", 100), exif=exif, quality=90)


def test_every_route_of_the_api_needs_a_key(keyed):
    paths = keyed.read("/openapi.json")["paths"]
    routes = [(method, path) for path in paths for method in paths[path]]
    with Client(keyed.url, "leaf_wrong") as stranger:
        for client in (keyed, stranger):
            answered = {
                path for method, path in routes if client.request(method, path).status_code != 401
            }
            assert answered == {"/healthz", "/readyz"}


def test_a_reader_cannot_write_and_a_contributor_cannot_review(keyed):
    id = keyed.ann.add(leaf_bytes(), label="Oak")["id"]
    keyed.reader.add(leaf_bytes(seed=101), 403)
    keyed.reader.change(id, 403, label="Elm")
    assert keyed.reader.delete(f"/v1/images/{id}").status_code == 403
    assert [keyed.ann.request(how, "/v1/review").status_code for how in ("GET", "POST")] == [
        403
    ] * 2


def test_a_contributor_changes_only_their_own_images(keyed):
    id = keyed.ann.add(leaf_bytes(), label="Oak", external_id="7")["id"]
    before = keyed.curator.read(f"/v1/images/{id}")
    ingested = keyed.bob.read("/v1/images", label="Drawn oak")["images"][0]["id"]
    for other in (id, "7", ingested):
        keyed.bob.change(other, 403, label="Elm")
        assert keyed.bob.delete(f"/v1/images/{other}").status_code == 403
    again = keyed.bob.add(leaf_bytes(), 200, label="Elm", license="Mine", owner="bob")
    assert (again["label"], again["editable"]) == ("Oak", False)
    keyed.bob.add(leaf_bytes(seed=101), 409, external_id="7")
    assert keyed.curator.read(f"/v1/images/{id}") == before
    assert [one.read("/v1/images", mine=True)["total"] for one in (keyed.ann, keyed.bob)] == [1, 0]
    assert keyed.ann.change("7", label="Holm oak")["label"] == "Holm oak"
    assert keyed.ann.delete("/v1/images/7").status_code == 204


def test_a_curators_label_outranks_the_contributors(keyed):
    id = keyed.ann.add(leaf_bytes("Drawn willow"), label="Drawn willow")["id"]
    keyed.ann.change(id, label="Drawn oak")
    assert [one["id"] for one in keyed.curator.review()["held"]] == [id]
    keyed.curator.change(id, label="Drawn willow")
    keyed.ann.change(id, 403, label="Drawn oak")
    assert keyed.ann.add(leaf_bytes("Drawn willow"), 200, label="Elm")["label"] == "Drawn willow"


def test_no_answer_below_curator_holds_a_place_a_path_or_an_unknown_column(keyed, leaves):
    image = located_leaf()
    id = keyed.curator.add(image, label="Drawn oak", contributor="Cy", **SECRETS)["id"]
    hidden = [*SECRETS.values(), str(leaves)]

    def answers(client):
        related = {"include-related-images": True, "no-reject": True}
        return [
            client.get("/v1/images"),
            client.get(f"/v1/images/{id}"),
            client.get("/v1/labels"),
            client.send_images("/v1/search", image),
            client.send_images("/v1/identify", image),
            client.send_images("/v1/explain", image, params={"example": id}),
            client.send_images("/v1/images", image),
            client.send_images("/v1/images", (leaves / "Drawn oak" / "0.jpg").read_bytes()),
            client.send_images("/v1/images", leaf_bytes(), label="Drawn oak"),
            client.post("/v2/identify/all", files={"images": image}, params=related),
        ]

    seen = answers(keyed.ann)
    assert all(response.is_success for response in seen)
    assert [text for text in hidden if any(text in response.text for response in seen)] == []
    assert seen[1].json()["contributor"] == "Cy"
    assert all(text in keyed.curator.get("/v1/images").text for text in hidden)
    thumbnail = keyed.reader.get(f"/v1/images/{id}/thumbnail").content
    assert Image.open(io.BytesIO(image)).getexif()
    assert not Image.open(io.BytesIO(thumbnail)).getexif()


def test_hidden_fields_cannot_be_guessed_through_filters(keyed):
    keyed.curator.add(leaf_bytes(), contributor="Cy", **SECRETS)
    for field in (*SECRETS, "source", "owner", " locality", "nonesuch"):
        where = {"where": f"{field}=Ravine"}
        keyed.reader.read("/v1/images", 403, **where)
        for path in ("/v1/identify", "/v1/search"):
            body(keyed.reader.send_images(path, leaf_bytes(), params=where), 403)
    assert keyed.reader.read("/v1/images", where="contributor=Cy")["total"] == 1
    assert keyed.curator.read("/v1/images", where="locality=Ravine")["total"] == 1


def test_an_operator_can_share_a_field(serve, tmp_path):
    site = serve(keys=tmp_path / "keys.json", shared_fields=("plot",))
    site.curator.add(leaf_bytes(), plot="B4", locality="Ravine")
    (image,) = site.reader.read("/v1/images", where="plot=B4")["images"]
    assert image["extra"] == {"plot": "B4"}


def test_a_thumbnail_link_opens_one_thumbnail_until_its_key_is_revoked(keyed, tmp_path):
    one, other = keyed.reader.read("/v1/images", limit=2)["images"]
    link = one["thumbnail"]
    assert keyed.get(link).status_code == 200
    for changed in (
        link.replace(one["id"], other["id"]),
        link.replace("/thumbnail", ""),
        link + "é",
    ):
        assert keyed.get(changed).status_code == 401
    assert keyed.delete(link).status_code == 401
    revoke_key(tmp_path / "keys.json", "reader")
    assert keyed.get(link).status_code == 401


def test_a_running_server_follows_the_key_file_and_fails_closed(keyed, tmp_path):
    file = tmp_path / "keys.json"
    secret = add_key(file, "late", "read")
    assert secret not in file.read_text()
    with Client(keyed.url, secret) as late:
        assert late.read("/v1/status")["name"] == "late"
        revoke_key(file, "late")
        late.read("/v1/status", 401)
    file.write_text("{")
    keyed.curator.read("/v1/status", 401)
    file.unlink()
    keyed.read("/v1/status", 401)


def test_keys_reach_no_log(keyed, caplog):
    caplog.set_level(logging.INFO, "leafindex")
    key = keyed.secrets["reader"]
    keyed.post("/v2/identify/all", params={"api-key": key}, files={"images": leaf_bytes()})
    keyed.post(f"/v2/identify/all&api-key={key}")
    keyed.reader.get("/v1/nowhere")
    assert "reader POST /v2/identify/all " in caplog.text
    assert key not in caplog.text


def test_each_key_has_its_own_rate(serve, tmp_path):
    site = serve(keys=tmp_path / "keys.json", rate=3)
    responses = [site.ann.get("/v1/status") for _ in range(4)]
    assert [response.status_code for response in responses] == [200, 200, 200, 429]
    assert 1 <= int(responses[-1].headers["retry-after"]) <= 60
    assert site.bob.get("/v1/status").status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
    ids=str,
)
def test_a_server_with_no_keys_refuses_what_comes_from_elsewhere(unchanging, headers):
    assert unchanging.get("/v1/images", headers=headers).status_code == 403
    sent = unchanging.post("/v1/images", files={"image": leaf_bytes()}, headers=headers)
    assert sent.status_code == 403


def test_a_link_from_elsewhere_still_opens_the_page(unchanging):
    assert unchanging.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_only_named_sites_may_call_from_a_browser(serve, tmp_path):
    site = serve(keys=tmp_path / "keys.json", origins=("https://app.example",))

    def allowed(origin):
        asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return site.options("/v1/identify", headers=asking).headers.get(
            "access-control-allow-origin"
        )

    assert (allowed("https://app.example"), allowed("https://b.example")) == (
        "https://app.example",
        None,
    )


@pytest.mark.parametrize(
    "settings", [{"host": "0.0.0.0"}, {"host": "::"}, {"origins": ("https://app.example",)}]
)
def test_reach_beyond_this_machine_needs_keys(unchanging, settings):
    with pytest.raises(leafindex.UsageError, match="--keys"):
        Server(unchanging.service.index, Settings(port=0, **settings))


def test_a_port_in_use_is_named(unchanging):
    port = httpx.URL(unchanging.url).port
    with pytest.raises(leafindex.LeafIndexError, match=f"cannot listen on 127.0.0.1 port {port}"):
        Server(unchanging.service.index, Settings(port=port))
