import http.client
import http.server
import signal
import ssl
import threading
import time
from contextlib import contextmanager

import boto3
import pytest

import leafindex
from leafindex.blobs import open_blobs
from leafindex.blobs.files import walk
from tests.helpers import copy_index, leaf_bytes


def test_a_prefix_is_a_source(s3_prefix, leaves, empty, light_original):
    copy_index(leaves, s3_prefix)
    copy_index(light_original, f"{s3_prefix}/index")
    open_blobs(s3_prefix).create("Drawn oak/._0.jpg", b"a resource fork")
    assert empty.ingest(s3_prefix).counts().items() >= {"added": 30, "rejected": 0}.items()
    assert next(empty.records({"label": "Drawn oak"})).source == f"{s3_prefix}/Drawn oak/0.jpg"
    assert empty.ingest(f"{s3_prefix}/").unchanged == 30


def test_a_listing_goes_past_its_first_page(s3_prefix):
    client, (bucket, prefix) = boto3.client("s3"), s3_prefix.removeprefix("s3://").split("/")
    for number in range(1010):
        client.put_object(Bucket=bucket, Key=f"{prefix}/{number}.jpg", Body=b"x")
    assert len({file.uri for file in walk(s3_prefix)}) == 1010


def test_a_missing_bucket_is_an_outage_and_a_missing_prefix_is_named(s3_prefix, empty):
    with pytest.raises(ConnectionError, match="NoSuchBucket"):
        empty.ingest("s3://no-such-bucket/photos")
    with pytest.raises(leafindex.NotFoundError, match="no such object or prefix"):
        empty.ingest(s3_prefix)


def test_tls_failing_halfway_through_a_read_is_an_outage(s3_prefix, monkeypatch):
    def garbled(*_):
        raise ssl.SSLError("bad record mac")

    blobs = open_blobs(s3_prefix)
    blobs.create("commits/1", b"mine")
    monkeypatch.setattr(http.client.HTTPResponse, "read", garbled)
    with pytest.raises(ConnectionError, match="bad record mac"):
        blobs.read("commits/1")


def test_a_write_whose_reply_was_lost_counts_as_ours(s3_prefix):
    blobs = open_blobs(s3_prefix)
    assert blobs.create("commits/1", b"mine")
    assert blobs.create("commits/1", b"mine")  # what boto3's retry sends


@contextmanager
def store_answering(put, monkeypatch):
    """Blobs on a server that gives each PUT the status which `put` returns for the request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            self.send_response(put(self))
            self.send_header("Content-Length", "0")
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        try:
            yield open_blobs("s3://bucket/index")
        finally:
            server.shutdown()


def test_a_store_that_ignores_the_condition_is_refused(s3, monkeypatch):
    with (
        store_answering(lambda _: 200, monkeypatch) as blobs,
        pytest.raises(leafindex.StoreError, match="ignores If-None-Match"),
    ):
        blobs.create("commits/0", b"")


def test_an_upload_may_stall_for_as_long_as_a_reply(s3, monkeypatch):
    data, received = bytes(32 << 20), []

    def stall(request):
        if "probes" in request.path:
            return 412
        time.sleep(5)
        received.append(len(request.rfile.read(len(data))))
        return 200

    with store_answering(stall, monkeypatch) as blobs:
        assert blobs.create("segments/large", data)
    assert received == [len(data)]


def test_while_s3_hangs_queries_go_on_and_writes_fail_then_recover(
    s3, s3_prefix, light_original, monkeypatch
):
    copy_index(light_original, s3_prefix)
    monkeypatch.setenv("LEAFINDEX_S3_TIMEOUT", "0.3")
    with leafindex.open(s3_prefix) as index:
        index._snapshots.follow_in_background()
        before = index.search(leaf_bytes())
        s3.send_signal(signal.SIGSTOP)
        try:
            assert index.search(leaf_bytes()) == before
            with pytest.raises(ConnectionError, match="timeout"):
                index.add(leaf_bytes(), label="new")
        finally:
            s3.send_signal(signal.SIGCONT)
        monkeypatch.delenv("LEAFINDEX_S3_TIMEOUT")
        assert index.add(leaf_bytes(), label="new").id == index.search(leaf_bytes()).matches[0].id
