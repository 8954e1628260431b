"""The images and packed files in a folder or under an S3 prefix."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from leafindex.blobs.files import File, walk
from leafindex.errors import BadInputError
from leafindex.sources.formats.packed import PackedFile, is_packed
from leafindex.sources.labels.folder_names import folder_fields, layout_fields
from leafindex.sources.labels.metadata import FolderTables, table_files
from leafindex.sources.labels.rules import Rules
from leafindex.sources.labels.sidecars import SIDECAR_SUFFIXES, same_stems, sidecar_fields
from leafindex.sources.part import Item
from leafindex.sources.paths import is_archive, is_image, steps, suffix, without_suffix
from leafindex.sources.streams import find_named, read_file
from leafindex.sources.tables.table import is_table

_log = logging.getLogger(__name__)


def image_files(root: str) -> Iterator[File | BadInputError]:
    """A file that the user names is taken for an image whatever its suffix."""
    for file in walk(root):
        if not isinstance(file, File) or file.uri == root or is_image(file.uri):
            yield file


def folder_contents(
    root: str, above: Sequence[str], rules: Rules
) -> Iterator[Item | PackedFile | BadInputError]:
    """`above` are folders that count as being inside the collection, though they are not in `root`."""
    # A table that the user names takes the place of those that lie about.
    tables = FolderTables((lambda _: []) if rules.metadata else table_files, rules.own_options)
    reported: set[str] = set()
    others: Counter[str] = Counter()
    for group in same_stems(walk(root)):
        if isinstance(group, BadInputError):
            yield group
            continue
        for file in group:
            folders = steps(file.uri[len(root) :])[:-1]
            if is_image(file.uri):
                table = tables.nearest(root, folders)
                try:
                    # A huge local folder is listed in no order, but there a look-up is cheap.
                    beside = group if "://" in root else _looked_up(file)
                    said = _from_sidecars(beside, rules, reported)
                    fields = layout_fields([*above, *folders], said)
                    yield file_item(file, fields | (table.fields(file.uri) if table else {}))
                except BadInputError as error:
                    yield error
            elif is_packed(file.uri):
                table = tables.nearest(root, folders) if is_archive(file.uri) else None
                if table:
                    table.sees_all = False
                outer = folder_fields([*above, *folders])
                yield PackedFile(file, rules, outer, table=tables.files[table] if table else None)
            elif suffix(file.uri) not in SIDECAR_SUFFIXES and not is_table(file.uri):
                others[suffix(file.uri) if len(others) < 100 else ""] += 1
    tables.report()
    if others:
        kinds = ", ".join(f"{count} {name or 'other'}" for name, count in others.most_common(5))
        _log.info("%s: passed over files that are not named as images: %s.", root, kinds)


def lone_image(file: File, rules: Rules) -> Item | BadInputError:
    try:
        return file_item(file, _from_sidecars(_looked_up(file), rules, set()))
    except BadInputError as error:
        return error


def file_item(file: File, fields: dict[str, str]) -> Item:
    return Item(file.uri, file.stamp, fields, partial(read_file, file))


def _looked_up(image: File) -> Iterator[File]:
    stem = without_suffix(image.uri)
    found = (find_named(stem + ending) for ending in (*SIDECAR_SUFFIXES, ".XML"))
    return (file for file in found if file and file != image)


def _from_sidecars(files: Iterable[File], rules: Rules, reported: set[str]) -> dict[str, str]:
    sidecars = (file for file in files if suffix(file.uri) in SIDECAR_SUFFIXES)
    return sidecar_fields(sidecars, rules.own_options, reported)
