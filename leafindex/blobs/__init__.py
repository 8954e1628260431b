"""Where an index's files live."""

from pathlib import Path

from leafindex.blobs.folder import FolderBlobs
from leafindex.blobs.protocol import Blobs


def open_blobs(uri: str) -> Blobs:
    return FolderBlobs(Path(uri))
