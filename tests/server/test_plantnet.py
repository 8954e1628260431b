import numpy as np
import pytest

from tests.helpers import encoded, leaf_bytes
from tests.server.serving import body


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
    keyed.ann.add(leaf_bytes(), label="Quercus ilex", **fields, **credit)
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
