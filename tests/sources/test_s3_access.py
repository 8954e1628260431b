"""Storage classes and policies, which the S3 server of the other tests does not have."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.sources.helpers import labels, read, tsv, write_zip


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """`s3://b`, answering as Amazon's API reference says, to a client with no credentials."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            key, asked = unquote(url.path[3:]), parse_qs(url.query)
            server.signed |= "Authorization" in self.headers
            if key not in server.objects and not server.may_list:
                self.reply(403, b"<Error><Code>AccessDenied</Code></Error>")
            elif not key:
                server.listed.append(prefix := asked.get("prefix", [""])[0])
                entries = "".join(
                    f"<Contents><Key>{name}</Key><Size>{len(data)}</Size><ETag>1</ETag></Contents>"
                    for name, data in sorted(server.objects.items())
                    if name.startswith(prefix)
                )
                self.reply(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())
            elif "cold" in key and self.command == "GET":
                self.reply(403, b"<Error><Code>InvalidObjectState</Code></Error>")
            else:
                first, last = self.headers.get("Range", "bytes=0-999999")[6:].split("-")
                self.reply(200, server.objects[key][int(first) : int(last) + 1])

        def do_HEAD(self):
            self.do_GET()

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.listed, server.may_list, server.signed = {}, [], True, False
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
            monkeypatch.setenv(name, str(tmp_path / "absent"))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_public_bucket_needs_no_credentials(bucket):
    bucket.objects |= {"set/x/a.jpg": b"x", "set/x/metadata.csv": b"file,label\na.jpg,oak"}
    assert labels("s3://b/set") == {"a.jpg": "oak"}
    assert not bucket.signed
    bucket.may_list = False
    with pytest.raises(PermissionError, match="no AWS credentials were found"):
        labels("s3://b/set")


def test_an_object_in_glacier_costs_only_itself(bucket):
    bucket.objects |= dict.fromkeys(["set/cold.jpg", "set/cold.zip", "set/warm.jpg"], b"x" * 99)
    details, rejections = read("s3://b/set")
    assert list(details) == ["warm.jpg"]
    assert rejections == [
        f"s3://b/set/{name}: cannot be read (it is archived, as in Glacier: restore it)"
        for name in ("cold.jpg", "cold.zip")
    ]


def test_objects_that_may_be_read_and_not_listed(bucket, tmp_path):
    bucket.may_list = False
    bucket.objects |= {"a.jpg": b"x", "list.csv": b"file,label\na.jpg,oak\ngone.jpg,elm"}
    bucket.objects["b.zip"] = write_zip(tmp_path / "b.zip", {"ash/b.jpg": "y"}).read_bytes()
    details, (rejection,) = read("s3://b/list.csv")
    assert details["a.jpg"].label == "oak"
    assert rejection.startswith("s3://b/gone.jpg: no such file, or access denied")
    assert labels("s3://b/a.jpg", "s3://b/b.zip") == {"a.jpg": None, "b.jpg": "ash"}


def test_inaturalist_photos_are_filtered_before_they_are_looked_up(bucket):
    tables = {
        "taxa": [("taxon_id", "rank", "name"), (0, "species", "A b"), (1, "species", "C d")],
        "observations": [("observation_uuid", "taxon_id"), *((n, int(n == 7)) for n in range(9))],
        "photos": [
            ("photo_id", "observation_uuid", "extension"),
            *((n, n, "jpg") for n in range(9)),
        ],
    }
    bucket.objects |= {f"inat/{name}.csv": tsv(*rows).encode() for name, rows in tables.items()}
    bucket.objects |= {f"inat/photos/{n}/medium.jpg": b"x" for n in range(9)}
    assert labels("s3://b/inat", where={"label": "C d"}) == {"medium.jpg": "C d"}
    assert [one for one in bucket.listed if one.count("/") > 2] == ["inat/photos/7/"]
