"""Image files in folders, labelled by their folder's name or by a sidecar."""

from collections.abc import Iterator
from functools import partial
from pathlib import PurePath

from leafindex.blobs.files import File, find_file, walk
from leafindex.errors import BadInputError
from leafindex.images.limits import IMAGE_SUFFIXES, check_file_size
from leafindex.sources.imageclef import parse_sidecar
from leafindex.sources.item import Item


def image_files(root: str) -> Iterator[File | BadInputError]:
    """A file that the user names is taken for an image whatever its suffix."""
    for file in walk(root):
        if not isinstance(file, File) or file.uri == root or _is_image(file):
            yield file


def folder_items(root: str) -> Iterator[Item | BadInputError]:
    for file in image_files(root):
        try:
            yield _item(file, root) if isinstance(file, File) else file
        except BadInputError as error:
            yield error


def _is_image(file: File) -> bool:
    return PurePath(file.uri).suffix.lower() in IMAGE_SUFFIXES


def _item(file: File, root: str) -> Item:
    path = PurePath(file.uri)
    fields = None
    for suffix in (".xml", ".XML"):
        if sidecar := find_file(str(path.with_suffix(suffix))):
            fields = parse_sidecar(read_file(sidecar), sidecar.uri)
            break
    if fields is None:
        # The folder that the user points at names the collection; folders inside it name labels.
        fields = {"label": path.parent.name} if PurePath(root) in path.parent.parents else {}
    return Item(file.uri, file.stamp, fields, partial(read_file, file))


def read_file(file: File) -> bytes:
    check_file_size(file.size, file.uri)
    try:
        return file.read()
    except (FileNotFoundError, PermissionError) as error:
        raise BadInputError(file.uri, f"cannot be read ({error.strerror})") from None
