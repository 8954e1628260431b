"""Blobs named by their own checksum: segments, fits and hash models."""

import hashlib
from pathlib import PurePosixPath

from leafindex.blobs.protocol import Blobs
from leafindex.errors import StoreError


def write_sealed(blobs: Blobs, folder: str, suffix: str, data: bytes) -> str:
    key = f"{folder}/{_digest(data)}{suffix}"
    blobs.create(key, data)
    return key


def read_sealed(blobs: Blobs, key: str) -> bytes:
    try:
        data = blobs.read(key)
    except FileNotFoundError:
        raise damaged(blobs, key, "is missing") from None
    if _digest(data) != PurePosixPath(key).stem:
        raise damaged(blobs, key, "fails its checksum")
    return data


def damaged(blobs: Blobs, key: str, problem: str) -> StoreError:
    return StoreError(f"{blobs.uri}/{key} {problem}: restore it from a backup")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
