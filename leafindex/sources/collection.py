"""The sources of one ingest, and how to read them. docs/collections.md is the manual."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import groupby, islice
from typing import Any, get_args

from braceexpand import braceexpand

from leafindex.blobs.files import File, absolute, find_file, is_hidden, walk
from leafindex.errors import BadInputError, NotFoundError, UsageError
from leafindex.records import clean_label, parse_details, printable
from leafindex.sources.download import Downloader
from leafindex.sources.formats.dispatch import Entry, Source, contents
from leafindex.sources.formats.packed import PackedFile, is_packed
from leafindex.sources.labels.columns import ReadOptions
from leafindex.sources.labels.metadata import TABLE_NAMES, audit, load_metadata
from leafindex.sources.labels.rules import Rules, compile_pattern
from leafindex.sources.part import PART_ITEMS, Item, ItemList, Part
from leafindex.sources.paths import folder_and_name, is_archive, is_image, is_web
from leafindex.sources.tables.cells import DateOrder
from leafindex.sources.tables.table import text_encoding

Location = str | os.PathLike[str]

_HIGHEST_IN_RANGE = 1_000_000


@dataclass(frozen=True)
class Collection:
    sources: Sequence[str]
    where: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """Take only images whose fields have these values."""
    metadata: Location | None = None
    """A table with a row for each image."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """By field, the column that holds it."""
    name_pattern: str | None = None
    label: str | None = None
    """The label of every image."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Old labels to new. An index supplies its own."""
    encoding: str = "utf-8"
    """Of the text in tables."""
    date_order: DateOrder | None = None
    image_root: Location | None = None
    """Where the relative paths of a table given as a source start. By default, beside it."""
    allow_private: bool = False
    """Download from private and loopback addresses too."""
    skip_unreachable: bool = False
    """Reject the images of a server that stays down, instead of stopping."""
    name_encoding: str = "utf-8"
    """Of the names in archives, and of names on disk that are not UTF-8."""

    @classmethod
    def of(cls, sources: Sequence[Location | Collection], **options: Any) -> Collection:
        """Checks the options, and that every source exists, before any work is done."""
        if len(sources) == 1 and isinstance(sources[0], Collection) and not options:
            return sources[0]
        names = [os.fspath(source) for source in sources if not isinstance(source, Collection)]
        if not names or len(names) < len(sources):
            raise UsageError("name one or more paths, or one Collection")
        if unknown := options.keys() - {one.name for one in fields(cls)}:
            raise UsageError(f"a collection has no option {unknown.pop()!r}")
        roots = list(dict.fromkeys(root for name in names for root in _roots(name)))
        if len(roots) > 1:  # `photos/*` also brings Thumbs.db
            roots = [root for root in roots if not is_hidden(folder_and_name(root)[1])] or roots
            beside = {folder_and_name(root)[0] for root in roots if is_archive(root)}
            tables = {f"{folder}/{name}" for folder in beside for name in TABLE_NAMES}
            if all(is_archive(root) or root in tables for root in roots):
                roots = list(filter(is_archive, roots))  # each finds the table beside it
        given = {name: value for name, value in options.items() if value is not None}
        collection = cls(roots, **given)
        if table := collection.rules.metadata:
            load_metadata(table, collection.rules.options)
        return collection

    @cached_property
    def rules(self) -> Rules:
        if self.date_order not in (None, *get_args(DateOrder)):
            raise UsageError("the order of dates is dmy or mdy")
        if self.name_pattern is not None:
            compile_pattern(self.name_pattern)
        table = find_file(absolute(self.metadata)) if self.metadata else None
        if self.metadata and not table:
            raise NotFoundError(f"{self.metadata}: no such file")
        where = {
            name: sorted(map(clean_label, [wanted] if isinstance(wanted, str) else wanted))
            for name, wanted in sorted(self.where.items())
        }
        columns = tuple(sorted(self.columns.items()))
        names = codecs.lookup(text_encoding(self.name_encoding)).name.removesuffix("-sig")
        if b"a/.".decode(names, "replace") != "a/.":
            raise UsageError(f"no file's name is in {self.name_encoding}")
        options = ReadOptions(columns, text_encoding(self.encoding), self.date_order, names)
        aliases = dict(sorted(self.aliases.items()))
        return Rules(options, table, self.name_pattern, self.label, aliases, where)

    def parts(self, finished: Container[str] = ()) -> Iterator[Part]:
        """`finished` holds the digests of the parts that the caller will pass over."""
        if self.rules.metadata and not self._all_among(finished):
            self._audit()
        for is_part, run in groupby(self._contents(), lambda found: isinstance(found, PackedFile)):
            if is_part:
                yield from (found for found in run if isinstance(found, PackedFile))
                continue
            loose = self.rules.apply(found for found in run if not isinstance(found, PackedFile))
            while ready := tuple(islice(loose, PART_ITEMS)):
                yield ItemList(ready)

    def items(self) -> Iterator[Item | BadInputError]:
        for part in self.parts():
            yield from part.items()

    def listing(self) -> Iterator[Item | BadInputError]:
        """`items` for their sources and fields alone. Quicker, as images in packed files are left unread."""
        self._audit()
        return self.rules.apply(self._unread())

    def count(self) -> int | None:
        """How many items there will be, if a listing of folders can tell."""
        if self.where:
            return None
        count = 0
        for root in self.sources:
            for file in walk(root):
                if isinstance(file, File) and is_packed(file.uri):
                    return None
                count += not isinstance(file, File) or is_image(file.uri)
        return count or None

    def _contents(self) -> Iterator[Entry]:
        files = {root: find_file(root) for root in self.sources}
        parents = Counter(folder_and_name(root)[0] for root, file in files.items() if not file)
        downloader = Downloader(self.allow_private, self.skip_unreachable)
        image_root = os.fspath(self.image_root or "").rstrip("/")
        if image_root and not is_web(image_root):
            image_root = absolute(image_root)
        for root, file in files.items():
            one_of_several = len(files) > 1 if file else parents[folder_and_name(root)[0]] > 1
            yield from contents(
                Source(root, file, one_of_several, self.rules, downloader, image_root or None)
            )

    def _unread(self) -> Iterator[Item | BadInputError]:
        for found in self._contents():
            yield from found.found(read=False) if isinstance(found, PackedFile) else [found]

    def _all_among(self, finished: Container[str]) -> bool:
        """One new archive is enough for all to be listed: a row could fit an image in each."""
        return all(
            isinstance(one, PackedFile) and one.digest in finished for one in self._contents()
        )

    def _audit(self) -> None:
        if self.rules.metadata:
            sources = (item.source for item in self._unread() if isinstance(item, Item))
            audit(load_metadata(self.rules.metadata, self.rules.options), sources)


def _roots(name: str) -> Iterator[str]:
    """`shard-{000..099}.tar` is a hundred sources, unless a file has that very name."""
    if is_web(name):
        raise UsageError(f"{name}: download it first, or list the images' URLs in a table")
    try:
        walk(root := absolute(name))
        yield root
    except NotFoundError as missing:
        # braceexpand lists a whole range before it yields the first name.
        ranges = re.findall(r"\{-?(\d+)\.\.-?(\d+)", name)
        if any(int(end) > _HIGHEST_IN_RANGE for ends in ranges for end in ends):
            raise UsageError(f"{name}: a range can count up to {_HIGHEST_IN_RANGE:,}") from None
        try:
            for one in braceexpand(name, escape=False):
                walk(root := absolute(one))
                yield root
        except ValueError:  # unbalanced braces
            raise missing from None


@dataclass
class Preview:
    """What an ingest would take, found without decoding an image."""

    labels: Counter[str | None] = field(default_factory=Counter)
    examples: dict[str | None, str] = field(default_factory=dict)
    """By label, the first source that has it."""
    rejections: list[BadInputError] = field(default_factory=list)


def preview(collection: Collection) -> Preview:
    found = Preview()
    for item in collection.listing():
        try:
            if isinstance(item, BadInputError):
                raise item
            label = parse_details(item.fields, item.source).label
        except BadInputError as error:
            found.rejections.append(error)
            continue
        found.labels[label] += 1
        found.examples.setdefault(label, printable(item.source))
    return found
