"""S3 and stores like it. Credentials and `AWS_ENDPOINT_URL` come from boto3's usual places."""

import io
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, BinaryIO, cast

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import SSLError

from leafindex.blobs.protocol import BlobInfo
from leafindex.errors import StoreError

_CONFLICT_ATTEMPTS = 8
_MOST_ALIKE = 100
_SETTINGS = ("LEAFINDEX_S3_TIMEOUT", "AWS_ENDPOINT_URL", "AWS_PROFILE", "AWS_ACCESS_KEY_ID")
_PROBE = "probes/conditional-write"


def _client() -> Any:
    return _client_for(*map(os.environ.get, _SETTINGS))


@cache
def _client_for(timeout: str | None, *_: str | None) -> Any:
    seconds = float(timeout or 20)
    session = boto3.session.Session()
    config = Config(
        signature_version=None if session.get_credentials() else UNSIGNED,  # for public buckets
        connect_timeout=seconds,  # urllib3 also allows each block of an upload only this long
        read_timeout=seconds,
        retries={"mode": "standard", "total_max_attempts": 3},
        max_pool_connections=64,
        # boto3's newer default checksums are refused by several S3-compatible stores.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return session.client("s3", config=config)


def _address(uri: str) -> dict[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def _as_os_errors(uri: str) -> Iterator[None]:
    """Only a missing key is "not found". A missing bucket must never read as an empty one."""
    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        if code in ("NoSuchKey", "404"):  # the reply to a HEAD has only its status
            raise FileNotFoundError(2, "no such object", uri) from None
        if code in ("AccessDenied", "403"):
            unsigned = _client().meta.config.signature_version is UNSIGNED
            cause = "access denied" + ", and no AWS credentials were found" * unsigned
            raise PermissionError(13, cause, uri) from None
        if code == "InvalidObjectState":
            raise PermissionError(13, "it is archived, as in Glacier: restore it", uri) from None
        raise ConnectionError(f"{uri}: {error}") from error
    except (BotoCoreError, SSLError) as error:  # botocore lets this one out of a body being read
        raise ConnectionError(f"{uri}: {error}") from error


def read_object(uri: str, **conditions: str) -> bytes:
    with _as_os_errors(uri):
        return bytes(_client().get_object(**_address(uri), **conditions)["Body"].read())


def list_objects(prefix: str, **limits: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """URIs that start with `prefix`, with their listing entries: in key order, a page at a time."""
    bucket, key = _address(prefix).values()
    with _as_os_errors(prefix):
        pages = _client().get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=bucket, Prefix=key, PaginationConfig=limits):
            for entry in page.get("Contents", ()):
                yield f"s3://{bucket}/{entry['Key']}", entry


def find_object(uri: str) -> dict[str, Any] | None:
    """By listing, because a HEAD's 404 does not say whether the key or the bucket is missing."""
    try:
        return dict(list_objects(uri, MaxItems=1, PageSize=1)).get(uri)
    except PermissionError:  # a policy may allow reading objects, and not listing them
        if not _address(uri)["Key"]:
            raise
    with suppress(FileNotFoundError), _as_os_errors(uri):
        head = _client().head_object(**_address(uri))
        return {"Size": head["ContentLength"], "ETag": head["ETag"]}
    return None


def find_objects(uris: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The entries of those that exist. Who may not list cannot tell "missing" from "denied"."""
    with suppress(PermissionError):
        start = os.path.commonprefix(uris)  # noqa: RUF071
        listed = dict(list_objects(start, MaxItems=_MOST_ALIKE, PageSize=_MOST_ALIKE))
        if len(listed) < _MOST_ALIKE:
            return {uri: listed[uri] for uri in uris if uri in listed}
    found = {}
    for uri in uris:
        with suppress(PermissionError):
            if entry := find_object(uri):
                found[uri] = entry
    return found


def open_object(uri: str, size: int, buffer_size: int) -> BinaryIO:
    return cast("BinaryIO", io.BufferedReader(_Ranges(uri, size), buffer_size))


class _Ranges(io.RawIOBase):
    def __init__(self, uri: str, size: int) -> None:
        self._uri, self._size, self._position = uri, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readall(self) -> bytes:
        return self._take(self._size)

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _take(self, most: int) -> bytes:
        end = min(self._size, self._position + most)
        if end <= self._position:
            return b""
        data = read_object(self._uri, Range=f"bytes={self._position}-{end - 1}")
        self._position += len(data)
        return data


class S3Blobs:
    local_folder = None

    def __init__(self, uri: str) -> None:
        self.uri = uri.rstrip("/")
        self._trusted = False

    def read(self, key: str) -> bytes:
        return read_object(f"{self.uri}/{key}")

    def open(self, key: str) -> BinaryIO:
        uri = f"{self.uri}/{key}"
        if (entry := find_object(uri)) is None:
            raise FileNotFoundError(2, "no such object", uri)
        return open_object(uri, entry["Size"], 1 << 16)

    def create(self, key: str, data: bytes) -> bool:
        if not self._trusted:
            if all(self._put_if_absent(_PROBE, uuid.uuid4().bytes) for _ in range(2)):
                raise StoreError(
                    f"{self.uri} ignores If-None-Match, so two writers could overwrite each other's "
                    "commits: use a store that supports conditional writes"
                )
            self._trusted = True
        # After a lost reply, boto3's retry is refused because of our own first attempt.
        return self._put_if_absent(key, data) or self.read(key) == data

    def delete(self, key: str) -> None:
        with _as_os_errors(f"{self.uri}/{key}"):
            _client().delete_object(**_address(f"{self.uri}/{key}"))

    def list(self, folder: str) -> Iterator[BlobInfo]:
        for uri, entry in list_objects(f"{self.uri}/{folder}/"):
            if not uri.endswith("/"):
                yield BlobInfo(
                    uri.removeprefix(f"{self.uri}/"),
                    entry["Size"],
                    entry["LastModified"].timestamp(),
                )

    def _put_if_absent(self, key: str, data: bytes) -> bool:
        uri = f"{self.uri}/{key}"
        with _as_os_errors(uri):
            for attempt in range(_CONFLICT_ATTEMPTS):
                try:
                    _client().put_object(**_address(uri), Body=data, IfNoneMatch="*")
                    return True
                except ClientError as error:
                    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                    if status == 412:
                        return False
                    if status != 409:  # 409: another write to this key is under way
                        raise
                    time.sleep(0.05 * 2**attempt)
        raise ConnectionError(f"{uri}: other writes to it kept conflicting")
