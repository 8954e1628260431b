"""Real servers on an index in a real S3."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import leafindex
from tests.helpers import copy_index, leaf_bytes
from tests.server.serving import serving, until


@pytest.fixture
def serve(s3_prefix, light_original):
    """Starts one more server, which shares nothing with the others but the prefix."""
    copy_index(light_original, s3_prefix)
    with ExitStack() as stack:

        def start(**settings):
            index = stack.enter_context(leafindex.open(s3_prefix))
            return stack.enter_context(serving(index, **settings))

        yield start


@contextmanager
def hanging(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_while_s3_hangs_what_needs_it_is_503_and_safe_to_repeat(s3, serve):
    site, leaf, new = serve(queue=64), leaf_bytes(), leaf_bytes(seed=101)
    changed, removed = (one["id"] for one in site.read("/v1/images", limit=2)["images"])
    before = site.search(leaf)
    requests = {
        "add": lambda: site.send_images("/v1/images", new, label="New"),
        "change": lambda: site.patch(f"/v1/images/{changed}", json={"label": "Changed"}),
        "remove": lambda: site.delete(f"/v1/images/{removed}"),
        "thumbnail": lambda: site.get(f"/v1/images/{changed}/thumbnail"),
        "explain": lambda: site.send_images("/v1/explain", leaf, params={"example": changed}),
    }
    crowd = [*requests.values()] * 16  # more than the server has threads
    with hanging(s3), ThreadPoolExecutor(len(crowd)) as pool:
        started = time.monotonic()
        replies = list(pool.map(lambda send: send(), crowd))
        assert {(one.status_code, one.headers["retry-after"]) for one in replies} == {(503, "5")}
        assert site.search(leaf) == before
        assert site.read("/v1/status")["images"] == 30
        assert time.monotonic() - started < 19  # S3's own timeout has not run out even once

    # A write that had begun may have gone through after all.
    statuses = {name: until(lambda send=send: _answered(send())) for name, send in requests.items()}
    assert statuses.pop("add") in (200, 201)
    assert statuses.pop("remove") in (204, 404)
    assert set(statuses.values()) == {200}
    index = site.service.index
    assert (len(index), index.labels()["New"], index.get(changed).label) == (30, 1, "Changed")
    assert index.verify() == []


def _answered(reply):
    return reply.status_code != 503 and reply.status_code


def test_a_write_may_outlast_the_deadline_while_s3_answers(serve, monkeypatch):
    site = serve(deadline=2)
    blobs = site.service.index._store.blobs
    create = blobs.create

    def slowly(key, data):
        time.sleep(5 if key.startswith("originals/") else 0)
        return create(key, data)

    monkeypatch.setattr(blobs, "create", slowly)
    assert site.add(leaf_bytes(), label="Slow")["label"] == "Slow"


def test_a_server_sees_what_another_commits(serve):
    writer, reader = serve(), serve()
    id = writer.add(leaf_bytes(), label="Before")["id"]

    def best():
        return reader.search(leaf_bytes())[0]

    assert until(lambda: (match := best())["id"] == id and match)["label"] == "Before"
    writer.change(id, label="After")
    until(lambda: best()["label"] == "After")
    assert writer.delete(f"/v1/images/{id}").status_code == 204
    until(lambda: best()["id"] != id)
