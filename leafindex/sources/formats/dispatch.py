"""Tell what kind of source something is, and hand it to its reader."""

from collections.abc import Iterator
from dataclasses import dataclass

from leafindex.blobs.files import File
from leafindex.errors import BadInputError
from leafindex.sources.download import Downloader
from leafindex.sources.formats.darwin_core import darwin_core
from leafindex.sources.formats.folder import folder_contents, lone_image
from leafindex.sources.formats.inaturalist import (
    find_photo,
    inaturalist,
    inaturalist_folder,
    photos_root,
)
from leafindex.sources.formats.manifest import Manifest
from leafindex.sources.formats.packed import PackedFile, is_packed
from leafindex.sources.formats.parquet import holds_images
from leafindex.sources.labels.metadata import load_folder_table, table_files
from leafindex.sources.labels.rules import Rules
from leafindex.sources.labels.sidecars import SIDECAR_SUFFIXES
from leafindex.sources.part import Item
from leafindex.sources.paths import (
    archive_stem,
    folder_and_name,
    is_archive,
    suffix,
    without_suffix,
)
from leafindex.sources.streams import find_named
from leafindex.sources.tables.table import Table, is_table

Entry = Item | PackedFile | BadInputError


@dataclass(frozen=True)
class Source:
    uri: str
    file: File | None
    """None for a folder."""
    one_of_several: bool
    """Given with its siblings, as by `photos/*`. Its name is then a label, not the collection's."""
    rules: Rules
    downloader: Downloader
    image_root: str | None


def contents(source: Source) -> Iterator[Entry]:
    """A source that cannot be read raises, unless there are others to get on with."""
    try:
        yield from _contents(source)
    except BadInputError as error:
        if not source.one_of_several:
            raise
        yield error


def _contents(source: Source) -> Iterator[Entry]:
    uri, file, rules = source.uri, source.file, source.rules
    folder, name = folder_and_name(uri)

    def listed(table: Table, root: str | None) -> Iterator[Entry]:
        return Manifest(table, root, rules, source.downloader).contents()

    if tables := inaturalist_folder(uri, file):
        root = source.image_root or photos_root(tables)
        with inaturalist(tables) as photos:
            yield from Manifest(photos, root, rules, source.downloader, find_photo).contents()
        return
    if file is None or suffix(uri) == ".zip":
        with darwin_core(uri, file, rules.own_options) as media:
            if media:
                yield from listed(media, None)
                return
    if file is None:
        yield from folder_contents(uri, [name] if source.one_of_several else [], rules)
    elif source.one_of_several and (file == rules.metadata or suffix(uri) in SIDECAR_SUFFIXES):
        return  # `photos/*` brought it along
    elif is_packed(uri) and (suffix(uri) != ".parquet" or holds_images(file)):
        beside = table_files(folder) if is_archive(uri) and not rules.metadata else []
        table = next((one for one in beside if load_folder_table(one, rules.options)), None)
        yield PackedFile(
            file, rules, {}, None if source.one_of_several else archive_stem(name), table
        )
    elif source.one_of_several and find_named(f"{without_suffix(uri)}_stats.json"):
        return  # img2dataset's list of what it has already downloaded
    elif is_table(uri):
        yield from listed(rules.own_options.table(file), source.image_root or folder)
    else:
        yield lone_image(file, rules)
