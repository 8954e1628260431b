import socket

import pytest

from leafindex import BadInputError, StoreError
from leafindex.sources import download
from leafindex.sources.collection import Collection
from leafindex.sources.download import Downloader, is_public
from tests.helpers import leaf_bytes
from tests.reliability.tiny import create, image
from tests.sources.helpers import read, write

fetch = Downloader(allow_private=True).fetch


def test_a_private_address_is_refused_before_any_request(web, tmp_path):
    web.pages["/a.jpg"] = b"x"
    write(
        tmp_path,
        {"list.csv": f"url\n{web.url}/a.jpg\n{web.url.replace('127.0.0.1', 'localhost')}/a.jpg"},
    )
    _, rejections = read(tmp_path / "list.csv")
    assert ["--allow-private" in text for text in rejections] == [True, True]
    assert not web.hits


def test_each_redirect_is_checked_again(web, monkeypatch):
    verdicts = iter([True, False])
    monkeypatch.setattr(download, "is_public", lambda address: next(verdicts))
    web.pages |= {"/a": [(302, {"Location": "/b"}, b"")], "/b": b"x"}
    with pytest.raises(BadInputError, match="private"):
        Downloader().fetch(f"{web.url}/a")
    assert web.hits == {"/a": 1}
    assert fetch(f"{web.url}/a") == b"x"


def test_which_addresses_are_public():
    private = "127.0.0.1 10.1.2.3 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 fe80::1 fd00::1"
    disguised = "::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    assert [one for one in f"{private} {disguised}".split() if is_public(one)] == []
    assert all(map(is_public, ["8.8.8.8", "2600::1", "64:ff9b::808:808"]))


def test_busy_servers_and_short_bodies_are_retried(web):
    web.pages["/a"] = [(429, {}, b""), (200, {"Content-Length": 9}, b"cut"), (200, {}, b"whole")]
    assert fetch(f"{web.url}/a") == b"whole"


@pytest.mark.parametrize(
    ("reply", "cause", "requests"),
    [
        ((404, {}, b""), "HTTP 404", 1),
        ((200, {"Content-Length": 10**10}, b""), "larger than the limit", 1),
        ((200, {"Content-Length": None}, bytes(2000)), "larger than the limit", 1),
        ((302, {"Location": "/a"}, b""), "more than 5 redirects", 6),
        ((302, {"Location": "file:///a.jpg"}, b""), "only http and https", 1),
    ],
)
def test_the_fault_of_one_image_is_a_rejection(web, monkeypatch, reply, cause, requests):
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 1000)
    web.pages["/a"] = [reply]
    with pytest.raises(BadInputError, match=cause):
        fetch(f"{web.url}/a")
    assert web.hits["/a"] == requests


def test_a_failed_look_up_is_an_outage(web, monkeypatch):
    def fail(*_, **__):
        raise socket.gaierror(socket.EAI_AGAIN, "no resolver")

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    with pytest.raises(ConnectionError, match="no resolver"):
        fetch(web.url)


def test_an_outage_stops_an_ingest_which_then_goes_on(empty, web, tmp_path):
    web.pages |= {"/a?id=1&X-Amz-Signature=secret": leaf_bytes(), "/b": [(503, {}, b"")]}
    first = web.url.replace("//", "//me:secret@") + "/a?id=1&X-Amz-Signature=secret"
    table = write(tmp_path, {"list.csv": f"url,label\n{first},oak\n{web.url}/b,elm"}) / "list.csv"
    with pytest.raises(ConnectionError, match="HTTP 503"):
        empty.ingest(table, allow_private=True)
    assert empty.ingest(table, allow_private=True, skip_unreachable=True).rejected == 1
    web.pages["/b"] = leaf_bytes(seed=101)
    assert empty.ingest(table, allow_private=True).added == 1
    assert [record.source for record in empty.records()] == [f"{web.url}/a?id=1", f"{web.url}/b"]
    assert "secret" not in str(list(empty.records()))


def sources_of(tmp_path, *urls):
    table = write(tmp_path, {"list.csv": "\n".join(["url", *urls])}) / "list.csv"
    return [item.source for item in Collection.of([table]).items()]


@pytest.mark.parametrize("path", ["get?token=", "a.jpg?access_token=", "7?api_key=", "get?sig="])
def test_urls_that_differ_only_in_a_secret_are_different_images(empty, web, tmp_path, path):
    web.pages |= {f"/{path}secret{n}": leaf_bytes(seed=100 + n) for n in range(4)}
    rows = [f"{web.url}{page},oak,see {web.url}{page}" for page in web.pages]
    table = write(tmp_path, {"list.csv": "\n".join(["url,label,note", *rows])}) / "list.csv"
    assert empty.ingest(table, allow_private=True).added == 4
    assert len({record.source for record in empty.records()}) == 4
    assert "secret" not in str(list(empty.records()))
    assert empty.ingest(table, allow_private=True).unchanged == 4
    assert web.hits.total() == 4


def test_reindex_takes_the_secrets_from_the_table(empty, web, tmp_path):
    web.pages["/a.jpg?api_key=secret"] = leaf_bytes()
    table = write(tmp_path, {"list.csv": f"url\n{web.url}/a.jpg?api_key=secret"}) / "list.csv"
    empty.ingest(table, allow_private=True)
    with pytest.raises(StoreError, match="cannot be described again"):
        empty.reindex(allow_private=True)
    empty.reindex(table, allow_private=True)
    assert web.hits["/a.jpg?api_key=secret"] == 2


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("oak?X-Amz-Date={}&X-Amz-Signature={}", "oak"),
        ("oak?AWSAccessKeyId=A&Expires={}&Signature={}", "oak"),
        ("oak?Policy={}&Signature={}&Key-Pair-Id=K", "oak"),
        ("oak?sv=2024&st={}&se={}&sig={}", "oak?sv=2024"),
        ("oak?expires={}&token={}", "oak"),
        ("oak.jpg?alt=media&token={}", "oak.jpg?alt=media"),
        ("get?id=5&API-Key={}", "get?id=5"),
        ("photos/5?access%5Ftoken={}#access_token={}", "photos/5"),
        ("get?key=oak.jpg&expires=never", "get?key=oak.jpg&expires=never"),
    ],
)
def test_a_secret_that_changes_nightly_leaves_the_source_as_it_was(tmp_path, path, kept):
    for night in "12":
        url = f"https://example.org/{path.replace('{}', night)}"
        assert sources_of(tmp_path, url, url) == [f"https://example.org/{kept}"]


def test_a_token_that_alone_names_the_image_counts_across_tables(tmp_path):
    first, second = (sources_of(tmp_path, f"https://example.org/v1/get?token={n}") for n in "ab")
    assert first != second


def test_one_picture_from_many_urls_is_rejected_and_tried_again(web, tmp_path):
    web.pages = {f"/{n}.png": image(99) for n in range(6)} | {
        "/a.png": image(50),
        "/b.png": image(50),
    }
    rows = "".join(f"{web.url}{page},label {n % 3 * (n < 6)}\n" for n, page in enumerate(web.pages))
    (table := tmp_path / "t.csv").write_text(f"url,label\n{rows}")
    with create(tmp_path / "index") as index:
        report = index.ingest(table, allow_private=True)
        assert sorted(error.source[-5:] for error in report.rejections) == [
            f"{n}.png" for n in range(6)
        ]
        assert (report.added, report.unchanged, report.updated, report.conflicts, len(index)) == (
            1,
            1,
            0,
            {},
            1,
        )
        web.pages |= {f"/{n}.png": image(n) for n in range(5)}
        report = index.ingest(table, allow_private=True)
        assert (report.added, report.rejected, len(index), web.hits["/a.png"]) == (5, 1, 6, 1)
