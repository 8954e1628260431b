"""A real server on a free loopback port, and clients of it."""

import threading
import time
from contextlib import ExitStack, contextmanager

import httpx

from leafindex.server.keys import add_key
from leafindex.server.running import Server
from leafindex.server.settings import Settings

ROLES = {"reader": "read", "ann": "contribute", "bob": "contribute", "curator": "curate"}
PATIENCE = 120
"""Seconds after which a test gives up, so that a fault is no endless wait."""


class Client(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(
            base_url=url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False
        )

    def send_images(self, path, *images, params=None, **fields):
        files = [("image", (f"leaf{at}.jpg", image)) for at, image in enumerate(images)]
        return self.post(path, files=files, params=params, data=fields)

    def identify(self, *images, **params):
        return body(self.send_images("/v1/identify", *images, params=params))

    def search(self, image, **params):
        return body(self.send_images("/v1/search", image, params=params))["matches"]

    def add(self, image, status=201, **fields):
        return body(self.send_images("/v1/images", image, **fields), status)

    def change(self, id, status=200, **fields):
        return body(self.patch(f"/v1/images/{id}", json=fields), status)

    def read(self, path, status=200, **params):
        return body(self.get(path, params=params), status)

    def review(self):
        body(self.post("/v1/review"), 202)
        return until(lambda: (found := self.read("/v1/review"))["state"] != "running" and found)


def body(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@contextmanager
def serving(index, *, keys=None, wait=True, **settings):
    """Yields a client with no key. It has `url`, `service`, `secrets`, and a client for each key."""
    secrets = {name: add_key(keys, name, role) for name, role in ROLES.items()} if keys else {}
    server = Server(index, Settings(port=0, keys=keys, **settings))
    thread = threading.Thread(target=server.run)
    thread.start()
    with ExitStack() as stack:
        stack.callback(thread.join)
        stack.callback(server.stop)
        site = stack.enter_context(Client(server.url))
        site.url, site.service, site.secrets = server.url, server.service, secrets
        for name, secret in secrets.items():
            setattr(site, name, stack.enter_context(Client(server.url, secret)))
        if wait:
            until(lambda: site.get("/readyz").is_success)
        yield site
