import shutil
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from leafindex.sources import download


@pytest.fixture
def photos(leaves, tmp_path):
    """This test's own folder of three labels with two leaves each, named `oak0.jpg` and so on."""
    for label in ("Drawn oak", "Drawn birch", "Drawn willow"):
        (tmp_path / "photos" / label).mkdir(parents=True)
        for number in range(2):
            name = f"{label.split()[1]}{number}.jpg"
            shutil.copy(leaves / label / f"{number}.jpg", tmp_path / "photos" / label / name)
    return tmp_path / "photos"


@pytest.fixture
def flat(photos, tmp_path):
    """The same leaves with no folders."""
    (tmp_path / "flat").mkdir()
    for path in photos.glob("*/*"):
        shutil.copy(path, tmp_path / "flat")
    return tmp_path / "flat"


@pytest.fixture
def web(monkeypatch):
    """A loopback server. `pages` maps a path to bytes, or to (status, headers, body) for each request."""
    monkeypatch.setattr(download, "PAUSES", (0, 0))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = server.pages.get(self.path, [(404, {}, b"")])
            replies = [(200, {}, page)] if isinstance(page, bytes) else page
            status, headers, body = replies[min(server.hits[self.path], len(replies) - 1)]
            server.hits[self.path] += 1
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.hits = {}, Counter()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
