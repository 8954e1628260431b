import socket
import subprocess
import sys

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from leafindex.records import Record
from leafindex.server.settings import MAX_IMAGE_BYTES
from tests.helpers import encoded, leaf_bytes
from tests.reliability.oversized import image_claiming
from tests.server.serving import body

BAD_FILES = {
    "empty": (lambda: b"", 422, "the file is empty"),
    "text": (lambda: b"not a leaf", 422, "not an image"),
    "truncated": (lambda: leaf_bytes()[:3000], 422, "truncated"),
    "tiny": (lambda: encoded(Image.new("RGB", (4, 4))), 422, "too small"),
    "bytes": (lambda: bytes(MAX_IMAGE_BYTES + 1), 413, "limit of 32 MiB"),
    "pixels": (lambda: encoded(Image.new("1", (9000, 8000)), "PNG"), 413, "64 megapixels"),
    "webp pixels": (lambda: image_claiming("WEBP", 8001, 8001), 413, "64 megapixels"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_upload_is_named_with_its_cause(unchanging, case):
    make, status, cause = BAD_FILES[case]
    data = make()
    for path in ("/v1/identify", "/v1/search", "/v1/images"):
        detail = body(unchanging.send_images(path, data), status)["detail"]
        assert detail.startswith("leaf0.jpg: ")
        assert cause in detail
    assert unchanging.read("/v1/status")["images"] == 30


def test_a_request_that_declares_too_much_is_refused_before_its_body(unchanging):
    url = httpx.URL(unchanging.url)
    with socket.create_connection((url.host, url.port), 60) as connection:
        connection.sendall(
            b"POST /v1/images HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 9999999999\r\n\r\n"
        )
        reply = connection.makefile().read()
    assert reply.startswith("HTTP/1.1 413")
    assert "limit of 64 MiB" in reply


@pytest.mark.parametrize(
    ("path", "images", "params", "fields", "cause"),
    [
        ("identify", 0, {}, {}, "image"),
        ("identify", 6, {}, {}, "5"),
        ("search", 2, {}, {}, "at most 1"),
        ("identify", 1, {"top": 101}, {}, "top"),
        ("identify", 1, {"tpo": 1}, {}, "tpo"),
        ("identify", 1, {}, {"where": "label=Oak"}, "where"),
        ("identify", 1, {"where": "label"}, {}, "where"),
        ("identify", 1, {"where": "colour=red"}, {}, "colour"),
        ("search", 1, {"channels": "smell"}, {}, "smell"),
        ("images", 1, {}, {"label": "x" * 501}, "500 characters"),
        ("images", 1, {}, {"latitude": "91"}, "latitude"),
        ("images", 1, {}, {"date": "spring"}, "date"),
        ("images", 1, {}, {"note": "x" * 10_001}, "10000 characters"),
        ("images", 1, {}, {f"c{at}": "x" for at in range(65)}, "64"),
        ("images", 1, {"label": "Oak"}, {}, "label"),
    ],
)
def test_a_bad_parameter_is_named(unchanging, path, images, params, fields, cause):
    response = unchanging.send_images(
        f"/v1/{path}", *[leaf_bytes()] * images, params=params, **fields
    )
    assert response.status_code in (400, 422)
    assert cause in response.json()["detail"]


def test_a_url_in_place_of_an_image_is_never_fetched(unchanging):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/leaf.jpg"
        for path, field in (("/v1/images", "image"), ("/v2/identify/all", "images")):
            assert unchanging.post(path, data={field: url}).is_client_error
            assert unchanging.get(path, params={field: url}).is_client_error
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_schemathesis_finds_no_server_error(serve, tmp_path):
    site = serve(rate=1_000_000)
    # Made-up ids all end at 404, so the routes that keep their image are given a real one.
    id = site.read("/v1/images")["images"][0]["id"]
    (tmp_path / "schemathesis.toml").write_text(
        f'[[operations]]\nexclude-method = "DELETE"\nparameters = {{ "path.id" = "{id}" }}\n'
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}/openapi.json"]
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = ["--checks", checks, "--phases", "coverage,fuzzing", "--max-examples", "10"]
    done = subprocess.run(
        [*command, *options, "--generation-deterministic"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert 'route="change_image",status="200"' in site.get("/metrics").text


def test_any_fields_beside_a_real_image_are_stored_or_refused(site):
    """Schemathesis makes no picture that decodes, so it never gets this far."""
    image, statuses = leaf_bytes(), set()
    names = st.sampled_from([*Record.model_fields, "image", "conflict", "thumbnail"]) | st.text()

    @given(st.dictionaries(names, st.text(), max_size=3))
    def submit(fields):
        statuses.add(site.post("/v1/images", files={"image": image}, data=fields).status_code)
        site.read("/v1/images", limit=1)

    submit()
    assert {201, 200, 422} <= statuses <= {201, 200, 400, 422}
