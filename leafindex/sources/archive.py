"""The images in a zip, a tar or a WebDataset shard."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from leafindex.blobs.files import File
from leafindex.errors import BadInputError
from leafindex.sources.item import Item
from leafindex.sources.layout import (
    SIDECAR_SUFFIXES,
    TABLE_NAMES,
    FolderTables,
    folder_fields,
    same_stems,
    sidecar_fields,
    table_fields,
)
from leafindex.sources.limits import MAX_SCATTERED_BYTES, MAX_SIDECAR_BYTES
from leafindex.sources.members import Member, members
from leafindex.sources.paths import INSIDE, folder_and_name, is_image, steps, suffix, without_suffix
from leafindex.sources.rules import Rules


class Archive:
    def __init__(self, file: File, rules: Rules, wrapper: str | None) -> None:
        """A top folder named `wrapper` is the collection itself, and no label."""
        self._file, self._rules, self._wrapper = file, rules, wrapper
        self._reading = rules.own_reading
        self._root = file.uri + INSIDE.rstrip("/")

    def items(self, outer: Mapping[str, str], *, read: bool) -> Iterator[Item | BadInputError]:
        found = members(
            self._file,
            self._reading.encoding,
            lambda uri: is_image(uri) or _is_sidecar(uri),
            lambda uri, size: size <= MAX_SIDECAR_BYTES if _is_sidecar(uri) else read,
        )
        tables = FolderTables(self._table_file, self._reading)
        for group in same_stems(_until_fault(found)):
            if isinstance(group, BadInputError):
                yield group
                continue
            beside = [member for member in group if _is_sidecar(member.uri)]
            for image in (member for member in group if is_image(member.uri)):
                root, folders = self._root, steps(image.uri[len(self._root) :])[:-1]
                if folders[:1] == [self._wrapper]:
                    root = f"{root}/{folders.pop(0)}"
                # WebDataset keeps a sample's files together, and then one pass is enough.
                table = None if beside else tables.nearest(root, folders)
                sidecars = beside or self._scattered_sidecars(image.uri)
                try:
                    fields = {**outer, **folder_fields(folders)}
                    fields |= sidecar_fields(sidecars, self._reading)
                    fields |= table_fields(table, image.uri)
                    yield Item(image.uri, image.stamp, fields, image.read)
                except BadInputError as error:
                    yield error
        tables.report()

    def _table_file(self, uri: str) -> Member | None:
        return None if self._rules.metadata else self._side_files.get(uri)

    def _scattered_sidecars(self, image: str) -> list[Member]:
        folder, name = folder_and_name(image)
        sample = f"{folder}/{name.partition('.')[0]}"  # WebDataset's key ends at the first dot
        for stem in (without_suffix(image), sample):
            found = [self._side_files.get(stem + ending) for ending in SIDECAR_SUFFIXES]
            if any(found):
                return list(filter(None, found))
        return []

    @cached_property
    def _side_files(self) -> dict[str, Member]:
        def wanted(uri: str) -> bool:
            return _is_sidecar(uri) or folder_and_name(uri)[1] in TABLE_NAMES

        held = 0

        def read(uri: str, size: int) -> bool:
            nonlocal held
            if _is_sidecar(uri) and size > MAX_SIDECAR_BYTES:
                return False  # its image is rejected, by that size
            held += size
            return held <= MAX_SCATTERED_BYTES

        files = {}
        for member in _until_fault(members(self._file, self._reading.encoding, wanted, read)):
            if held > MAX_SCATTERED_BYTES:
                limit = f"{MAX_SCATTERED_BYTES >> 20} MiB"
                raise BadInputError(self._file.uri, f"its sidecars exceed the limit of {limit}")
            if isinstance(member, Member):  # the main pass reports faults
                files[without_suffix(member.uri) + suffix(member.uri)] = member
        return files


def _is_sidecar(uri: str) -> bool:
    return suffix(uri) in SIDECAR_SUFFIXES


def _until_fault(found: Iterator[Member | BadInputError]) -> Iterator[Member | BadInputError]:
    """What lies before the damage in an archive is still good."""
    try:
        yield from found
    except BadInputError as error:
        yield error
