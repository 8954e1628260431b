"""Listen, warm up, and answer until told to stop."""

import ipaddress
import logging
import socket
import threading
from contextlib import closing

import uvicorn

from leafindex.errors import LeafIndexError, UsageError
from leafindex.index import Index
from leafindex.server.app import create_app
from leafindex.server.service import Service
from leafindex.server.settings import MAX_CONNECTIONS, Settings

_SHUTDOWN_SECONDS = 30

_log = logging.getLogger(__name__)


class Server:
    def __init__(self, index: Index, settings: Settings) -> None:
        """Takes the port at once, so that a clash is known before any model is loaded."""
        if settings.origins and not settings.keys:
            raise UsageError("other sites' pages can be allowed only on a server with --keys")
        if settings.allow_private and not settings.allow_urls:
            raise UsageError("--allow-private means nothing without --allow-urls")
        self._keyed = settings.keys is not None
        self._failure: Exception | None = None
        self.service = Service(index, settings)
        config = uvicorn.Config(
            create_app(self.service, settings),
            http="h11",  # it bounds the size of a request's head
            ws="none",
            access_log=False,  # it would print query strings, and the keys in them
            log_config=None,  # its messages take the form of ours
            log_level="warning",
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)
        self._socket = _listen(settings)
        host, port = self._socket.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def run(self) -> None:
        """Until `stop`, Ctrl-C or SIGTERM. Raises what kept the models from loading, if anything."""
        _log.info("Listening on %s, and loading the models.", self.url)
        # A daemon, so that Ctrl-C need not wait for a model to download.
        warming = threading.Thread(target=self._warm_up, name="warm-up", daemon=True)
        with self._socket, closing(self.service):
            warming.start()
            self._uvicorn.run([self._socket])
            warming.join()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    def _warm_up(self) -> None:
        try:
            self.service.warm_up()
        except Exception as error:
            self._failure = error
            self.stop()
            return
        access = "to holders of a key" if self._keyed else "to everyone on this machine"
        _log.info("Ready: %s is open %s. Ctrl-C stops it.", self.url, access)


def _listen(settings: Settings) -> socket.socket:
    place = f"{settings.host} port {settings.port}"
    try:
        choices = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, *_, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        if not (settings.keys or ipaddress.ip_address(address[0]).is_loopback):
            raise UsageError(
                f"other machines can reach {settings.host}, so it needs keys: run "
                "`leafindex add-key NAME --role curate --keys FILE`, then serve with --keys FILE"
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise LeafIndexError(f"cannot listen on {place}: {error}") from None
    # Connections inherit it. Without it a reply's body waits 40 ms for the head's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
