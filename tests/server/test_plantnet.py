import logging

import numpy as np
import pytest

from leafindex.errors import UsageError
from tests.helpers import encoded, leaf_bytes
from tests.server.serving import body
from tests.sources.conftest import web  # noqa: F401


def ask(client, *images, organs=(), **params):
    files = [("images", (f"{at}.jpg", image)) for at, image in enumerate(images)]
    params = {name.replace("_", "-"): value for name, value in params.items()}
    return client.post("/v2/identify/all", files=files, data={"organs": organs}, params=params)


def names(text):
    return {
        "scientificNameWithoutAuthor": text,
        "scientificNameAuthorship": "",
        "scientificName": text,
    }


def test_a_plantnet_client_gets_the_reply_it_knows(keyed):
    fields = {"genus": "Quercus", "family": "Fagaceae", "common_name": "Holm oak"}
    credit = {"contributor": "Ann", "license": "cc-by-sa", "date": "2020-03-04"}
    keyed.curator.add(leaf_bytes(), label="Quercus ilex", **fields, **credit)
    options = {"include_related_images": "true", "nb_results": 2, "lang": "fr", "type": "kt"}
    reply = body(ask(keyed, leaf_bytes(), organs=["leaf"], api_key=keyed.secrets["bob"], **options))
    best, _ = reply.pop("results")
    assert reply.pop("version").startswith("leafindex")
    assert reply == {
        "query": {
            "project": "all",
            "images": ["0.jpg"],
            "organs": ["leaf"],
            "includeRelatedImages": True,
            "noReject": False,
        },
        "language": "fr",
        "preferedReferential": "all",
        "bestMatch": "Quercus ilex",
        "remainingIdentificationRequests": 5999,
    }
    assert best["species"] == names("Quercus ilex") | {
        "genus": names("Quercus"),
        "family": names("Fagaceae"),
        "commonNames": ["Holm oak"],
    }
    (related,) = best["images"]
    links = related.pop("url")
    assert [keyed.get(links[size]).headers["content-type"] for size in "oms"] == ["image/jpeg"] * 3
    assert related == {
        "organ": "leaf",
        "author": "Ann",
        "license": "cc-by-sa",
        "citation": "Ann, cc-by-sa",
        "date": {"timestamp": 1583280000000, "string": "March 4, 2020"},
    }


def test_scores_are_those_of_identify(unchanging):
    images = leaf_bytes(), leaf_bytes(seed=101)
    reply = body(ask(unchanging, *images, nb_results=5))
    expected = unchanging.identify(*images)["predictions"]
    assert [one["score"] for one in reply["results"]] == [one["score"] for one in expected]
    assert reply["query"]["organs"] == ["auto", "auto"]
    assert "images" not in reply["results"][0]


def test_a_picture_of_no_leaf_is_rejected_unless_told_otherwise(unchanging):
    noise = encoded(np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8))
    rejection = {"statusCode": 404, "error": "Not Found", "message": "Species not found"}
    assert body(ask(unchanging, noise), 404) == rejection
    assert body(ask(unchanging, noise, no_reject="true"))["results"]


@pytest.mark.parametrize(
    ("images", "organs", "cause"),
    [([], [], "images"), ([b"text"], [], "0.jpg: not an image"), ([b"a"], ["leaf"] * 2, "organs")],
)
def test_errors_have_plantnets_shape(unchanging, images, organs, cause):
    error = body(ask(unchanging, *images, organs=organs), 400)
    assert cause in error.pop("message")
    assert error == {"statusCode": 400, "error": "Bad Request"}


def test_the_key_travels_in_the_query_only_here(keyed):
    assert body(ask(keyed, leaf_bytes(), api_key="wrong"), 401)["error"] == "Unauthorized"
    keyed.read("/v1/status", 401, **{"api-key": keyed.secrets["reader"]})


def test_results_carry_the_taxons_ids_and_never_an_occurrences(keyed):
    keyed.curator.add(leaf_bytes(), label="Oak", gbif_taxon_key="2879098", powo_id="296290-1")
    keyed.curator.add(leaf_bytes(seed=101), label="Elm", gbifID="4011664321")

    def ids(image):
        best = body(ask(keyed.reader, image))["results"][0]
        return best["species"]["scientificName"], best["gbif"], best["powo"]

    assert ids(leaf_bytes()) == ("Oak", {"id": "2879098"}, {"id": "296290-1"})
    assert ids(leaf_bytes(seed=101)) == ("Elm", {"id": None}, {"id": None})


def test_a_species_has_what_most_of_its_images_say_and_nothing_of_an_old_label(site, light):
    for seed, key in enumerate(["7", "2879098", "2879098"], 101):
        light.add(leaf_bytes(seed=seed), label="Oak", genus="Quercus", gbif_taxon_key=key)
    light.add(leaf_bytes(seed=104), label="Oak", common_name="Holm oak", powo_id="296290-1")
    light.add(leaf_bytes(seed=105), label="Olive", gbif_taxon_key="not known")
    wrong = light.add(leaf_bytes(seed=106), label="Ash", common_name="Ash", gbif_taxon_key="1")
    light.relabel(wrong.id, "Osier")
    oak, olive, osier = site.read("/v2/species", prefix="o")
    assert oak == {
        "id": "Oak",
        "scientificNameWithoutAuthor": "Oak",
        "scientificNameAuthorship": "",
        "genus": "Quercus",
        "family": "",
        "commonNames": ["Holm oak"],
        "gbifId": 2879098,
        "powoId": "296290-1",
        "iucnCategory": None,
    }
    assert (olive["gbifId"], osier["gbifId"], osier["commonNames"]) == (None, None, [])


def test_the_lists_of_projects_species_and_languages(unchanging):
    def listed(path="/v2/species", **params):
        return [one["scientificNameWithoutAuthor"] for one in unchanging.read(path, **params)]

    labels = [one["label"] for one in unchanging.read("/v1/labels")["labels"]]
    (project,) = unchanging.read("/v2/projects", lang="fr", type="kt")
    assert (project["id"], project["speciesCount"]) == ("all", len(labels))
    assert listed() == listed("/v2/projects/all/species") == listed(pageSize=2) == labels
    assert listed(page=2, pageSize=2) == labels[2:4]
    assert listed(page=99, pageSize=2) == listed(prefix="oak") == []
    assert unchanging.read("/v2/species", 400, page=0)["error"] == "Bad Request"
    assert unchanging.read("/v2/languages") == ["en"]


def test_urls_are_refused_unless_the_operator_allows_them(unchanging, serve, web):  # noqa: F811
    web.pages["/a.jpg"], url = leaf_bytes(), f"{web.url}/a.jpg"
    refusal = unchanging.read("/v2/identify/all", 403, images=url)
    assert "--allow-urls" in refusal.pop("message")
    assert refusal == {"statusCode": 403, "error": "Forbidden"}
    refusal = serve(allow_urls=True).read("/v2/identify/all", 400, images=url)
    assert "private address" in refusal["message"]
    assert not web.hits
    with pytest.raises(UsageError, match="without --allow-urls"):
        serve(allow_private=True)


def test_urls_give_the_answer_of_uploads(serve, web, caplog):  # noqa: F811
    caplog.set_level(logging.INFO, "leafindex")
    site, images = serve(allow_urls=True, allow_private=True), (leaf_bytes(), leaf_bytes(seed=101))
    web.pages["/a.jpg"], web.pages["/b.jpg?sig=hush"] = images
    urls = [web.url + path for path in web.pages]
    reply = site.read("/v2/identify/all", images=urls, organs=["leaf", "auto"])
    assert reply["results"] == body(ask(site, *images))["results"]
    assert reply["query"]["images"][0] == urls[0]
    assert "/v2/identify/all" in caplog.text
    assert "hush" not in caplog.text + str(reply)


def test_a_url_that_fails_is_named_after_one_attempt(serve, web, monkeypatch):  # noqa: F811
    site = serve(allow_urls=True, allow_private=True)
    causes = {
        "HTTP 404": (404, {}, b""),
        "not reached (HTTP 503)": (503, {"Retry-After": 60}, b""),
        "limit of 32 MiB": (200, {"Content-Length": 33 << 20}, b""),
        "not an image": (200, {}, b"<html>"),
    }
    for at, (cause, reply) in enumerate(causes.items()):
        web.pages[f"/{at}"] = [reply]
        message = site.read("/v2/identify/all", 400, images=f"{web.url}/{at}")["message"]
        assert message.startswith(f"{web.url}/{at}: ")
        assert cause in message
    assert set(web.hits.values()) == {1}
    web.pages["/a.jpg"] = leaf_bytes()
    monkeypatch.setattr("leafindex.server.uploads.MAX_BODY_BYTES", len(leaf_bytes()) + 1)
    site.read("/v2/identify/all", 413, images=[f"{web.url}/a.jpg"] * 2)
