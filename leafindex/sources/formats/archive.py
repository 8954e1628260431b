"""The images in a zip or a tar, which may be one of WebDataset's shards."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from leafindex.blobs.files import File
from leafindex.errors import BadInputError
from leafindex.sources.archives.members import Member, members
from leafindex.sources.labels.folder_names import folder_fields, layout_fields
from leafindex.sources.labels.metadata import (
    TABLE_NAMES,
    Coverage,
    FolderTables,
    MetadataTable,
    load_folder_table,
)
from leafindex.sources.labels.rules import Rules
from leafindex.sources.labels.sidecars import SIDECAR_SUFFIXES, same_stems, sidecar_fields
from leafindex.sources.limits import MAX_SCATTERED_BYTES, MAX_SIDECAR_BYTES
from leafindex.sources.part import Item
from leafindex.sources.paths import (
    INSIDE,
    archive_stem,
    folder_and_name,
    is_image,
    steps,
    suffix,
    without_suffix,
)

_COPY = re.compile(r"(?i)( ?\(\d+\)|( -)? copy( \d+)?|-\d{8}T\d{6}Z(-\d+)+)+\Z")
"""What browsers, file managers and Google Drive add to an archive's name."""


class Archive:
    def __init__(self, file: File, rules: Rules, wrapper: str | None, table: File | None) -> None:
        """A top folder named `wrapper` is the collection itself, and no label. `table` is outside."""
        self._file, self._rules, self._table = file, rules, table
        self._wrappers = (wrapper, _COPY.sub("", wrapper)) if wrapper else ()
        self._options = rules.own_options
        self._root = file.uri + INSIDE.rstrip("/")

    def items(self, outer: Mapping[str, str], *, read: bool) -> Iterator[Item | BadInputError]:
        found = members(
            self._file,
            self._options.name_encoding,
            lambda uri: is_image(uri) or _is_sidecar(uri),
            lambda uri, size: size <= MAX_SIDECAR_BYTES if _is_sidecar(uri) else read,
        )
        tables = FolderTables(self._table_files, self._options)
        beside_it = self._table and load_folder_table(self._table, self._options)
        outside = Coverage(beside_it, sees_all=False) if beside_it else None
        reported: set[str] = set()
        for group in same_stems(_until_fault(found)):
            if isinstance(group, BadInputError):
                yield group
                continue
            beside = [member for member in group if _is_sidecar(member.uri)]
            for image in (member for member in group if is_image(member.uri)):
                if self._rules.images_only:
                    yield Item(image.uri, image.stamp, {}, image.read)
                    continue
                path = steps(image.uri[len(self._root) :])
                folders = path[:-1]
                # WebDataset keeps a sample's files together, and then one pass is enough.
                one_pass = beside and suffix(self._file.uri) != ".zip"
                table = None if one_pass else tables.nearest(self._root, folders)
                top = tables.of(f"{self._root}/{path[0]}") if table and folders else None
                if path[0] in self._wrappers or (top and "label" in top.table.columns.names):
                    folders = folders[1:]
                sidecars = beside or self._scattered_sidecars(image.uri)
                try:
                    said = sidecar_fields(sidecars, self._options, reported)
                    fields = {**outer, **layout_fields(folders, said)}
                    if table:
                        fields |= table.fields(image.uri)
                    elif outside:
                        fields |= outside.fields(self._name_in(outside.table, path) or image.uri)
                    yield Item(image.uri, image.stamp, fields, image.read)
                except BadInputError as error:
                    yield error
        tables.report()
        if outside:
            outside.report()

    def _name_in(self, table: MetadataTable, path: list[str]) -> str | None:
        """Where an outside table has the member: at some place that unpacking could put it."""
        folder = folder_and_name(self._file.uri)[0]
        stem = _COPY.sub("", archive_stem(self._file.uri))
        places = [[self._file.uri, *path], [folder, stem, *path], [folder, *path]]
        if path[0] == stem or "label" not in folder_fields(path[:1]):
            places.append([folder, *path[1:]])
        return next(filter(table.find, map("/".join, places)), None)

    def _table_files(self, folder: str) -> list[Member]:
        if self._rules.metadata:
            return []
        return list(filter(None, (self._tables.get(f"{folder}/{name}") for name in TABLE_NAMES)))

    def _scattered_sidecars(self, image: str) -> list[Member]:
        folder, name = folder_and_name(image)
        sample = f"{folder}/{name.partition('.')[0]}"  # WebDataset's key ends at the first dot
        for stem in (without_suffix(image), sample):
            found = [self._side_files.get(stem + ending) for ending in SIDECAR_SUFFIXES]
            if any(found):
                return list(filter(None, found))
        return []

    @cached_property
    def _tables(self) -> dict[str, Member]:
        """A zip's can be had without reading its sidecars; a tar is spared a third pass."""
        return self._held(_is_table) if suffix(self._file.uri) == ".zip" else self._side_files

    @cached_property
    def _side_files(self) -> dict[str, Member]:
        return self._held(lambda uri: _is_sidecar(uri) or _is_table(uri))

    def _held(self, wanted: Callable[[str], bool]) -> dict[str, Member]:
        held = 0

        def read(uri: str, size: int) -> bool:
            nonlocal held
            if _is_sidecar(uri) and size > MAX_SIDECAR_BYTES:
                return False  # its image is rejected, by that size
            held += size
            return held <= MAX_SCATTERED_BYTES

        files = {}
        for member in _until_fault(members(self._file, self._options.name_encoding, wanted, read)):
            if held > MAX_SCATTERED_BYTES:
                limit = f"{MAX_SCATTERED_BYTES >> 20} MiB"
                raise BadInputError(self._file.uri, f"its sidecars exceed the limit of {limit}")
            if isinstance(member, Member):  # the main pass reports faults
                files[without_suffix(member.uri) + suffix(member.uri)] = member
        return files


def _is_table(uri: str) -> bool:
    return folder_and_name(uri)[1] in TABLE_NAMES


def _is_sidecar(uri: str) -> bool:
    return suffix(uri) in SIDECAR_SUFFIXES


def _until_fault(found: Iterator[Member | BadInputError]) -> Iterator[Member | BadInputError]:
    """What lies before the damage in an archive is still good."""
    try:
        yield from found
    except BadInputError as error:
        yield error
