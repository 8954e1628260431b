"""Where an index's files live."""

from pathlib import Path

from leafindex.blobs.folder import FolderBlobs
from leafindex.blobs.protocol import Blobs
from leafindex.errors import UsageError


def open_blobs(uri: str) -> Blobs:
    if uri.startswith("s3://"):
        from leafindex.blobs.s3 import S3Blobs

        return S3Blobs(uri)
    if "://" in uri:
        raise UsageError(f"{uri}: an index lives in a folder or under s3://bucket/prefix")
    return FolderBlobs(Path(uri))
