"""Fetch a listed image, within bounds, and by default only from public addresses."""

import ipaddress
import socket
import time
from dataclasses import dataclass
from functools import cache
from urllib.parse import urljoin

import urllib3
from urllib3.exceptions import HTTPError, LocationValueError, SSLError

from leafindex.errors import BadInputError
from leafindex.sources.urls import public_url

MAX_DOWNLOAD_BYTES = 256 << 20
MAX_REDIRECTS = 5
SILENT_SECONDS = 20
TOTAL_SECONDS = 300
PAUSES = (1.0, 4.0, 16.0)
"""Seconds before each further attempt."""

_LONGEST_PAUSE = 60
_BUSY = (408, 425, 429)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class _OutageError(Exception):
    def __init__(self, cause: object, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


@dataclass(frozen=True)
class Downloader:
    allow_private: bool = False
    skip_unreachable: bool = False

    def fetch(self, url: str) -> bytes:
        """A refusal is the image's fault. A server that stays down raises `ConnectionError`."""
        for pause in (*PAUSES, None):
            try:
                return self._follow(url, MAX_DOWNLOAD_BYTES, TOTAL_SECONDS)
            except _OutageError as outage:
                cause = outage
                if pause is not None:
                    time.sleep(max(pause, min(outage.pause, _LONGEST_PAUSE)))
        reason = f"not reached in {len(PAUSES) + 1} attempts ({cause})"
        if self.skip_unreachable:
            raise BadInputError(public_url(url).text, reason)
        raise ConnectionError(
            f"{public_url(url).text}: {reason}. Run the command again to go on, "
            "with --skip-unreachable if the server is gone for good."
        )

    def fetch_once(self, url: str, max_bytes: int, seconds: float) -> bytes:
        """For a caller who is waiting: one attempt, and an outage too is the image's fault."""
        try:
            return self._follow(url, max_bytes, seconds)
        except _OutageError as outage:
            raise BadInputError(public_url(url).text, f"not reached ({outage})") from None

    def _follow(self, url: str, max_bytes: int, seconds: float) -> bytes:
        name, deadline = public_url(url).text, time.monotonic() + seconds
        try:
            for _ in range(MAX_REDIRECTS + 1):
                response = self._request(url, name, min(SILENT_SECONDS, seconds))
                try:
                    if not (elsewhere := response.get_redirect_location()):
                        return _body(response, name, max_bytes, deadline)
                    url = urljoin(url, elsewhere)
                finally:
                    response.close()  # leaves a connection open only if it was read to the end
                    response.release_conn()
        except BadInputError:
            raise
        except LocationValueError, ValueError:
            raise BadInputError(name, "not a valid URL, or redirected to an invalid one") from None
        except (HTTPError, OSError) as error:
            if isinstance(error, SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise BadInputError(name, f"the server is not trusted ({error})") from None
            raise _OutageError(error) from None
        raise BadInputError(name, f"more than {MAX_REDIRECTS} redirects")

    def _request(self, url: str, name: str, silence: float) -> urllib3.BaseHTTPResponse:
        parts = urllib3.util.parse_url(url)
        if parts.scheme not in ("http", "https") or not parts.host:
            raise BadInputError(name, "only http and https URLs are downloaded")
        host, port = parts.host.strip("[]"), parts.port or (443 if parts.scheme == "https" else 80)
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        if not (self.allow_private or all(map(is_public, addresses))):
            raise BadInputError(name, f"{host} is a private address; --allow-private permits those")
        headers = {"Host": parts.netloc or host, "User-Agent": "leafindex"}
        if parts.auth:
            headers |= urllib3.make_headers(basic_auth=parts.auth)
        named = {"server_hostname": host} if parts.scheme == "https" else {}
        # Connect to the very address that was checked: a second look-up could give another.
        for address in addresses:
            pool = _pools().connection_from_host(address, port, parts.scheme, named)
            try:
                return pool.urlopen(
                    "GET",
                    parts.request_uri,
                    headers=headers,
                    retries=False,
                    redirect=False,
                    timeout=silence,
                    preload_content=False,
                )
            except urllib3.exceptions.ConnectTimeoutError:  # a refused connection is one too
                if address == addresses[-1]:
                    raise
        raise _OutageError(f"{host} has no address")


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):  # these forms carry an IPv4 address
        translated = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    local = ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False)
    return ip.is_global and not local


@cache
def _pools() -> urllib3.PoolManager:
    return urllib3.PoolManager(num_pools=32, maxsize=32)


def _body(response: urllib3.BaseHTTPResponse, name: str, max_bytes: int, deadline: float) -> bytes:
    if response.status >= 500 or response.status in _BUSY:
        asked = response.headers.get("Retry-After", "")
        raise _OutageError(f"HTTP {response.status}", int(asked) if asked.isdecimal() else 0)
    if response.status != 200:
        raise BadInputError(name, f"the server answered HTTP {response.status}")
    data = bytearray()
    while len(data) + (response.length_remaining or 0) <= max_bytes:
        if time.monotonic() > deadline:
            raise _OutageError("not finished in time")
        if not (chunk := response.read1(1 << 16)):
            return bytes(data)
        data += chunk
    raise BadInputError(name, f"larger than the limit of {max_bytes >> 20} MiB")
