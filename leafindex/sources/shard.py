"""One archive or Parquet file, as a part."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from leafindex.blobs.files import File
from leafindex.errors import BadInputError
from leafindex.sources.archive import Archive
from leafindex.sources.item import Item
from leafindex.sources.parquet import parquet_items
from leafindex.sources.paths import suffix
from leafindex.sources.rules import Rules

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".parquet")


def is_shard(uri: str) -> bool:
    return uri.lower().endswith(_SUFFIXES)


def shard_stem(name: str) -> str:
    return next(name[: -len(ending)] for ending in _SUFFIXES if name.lower().endswith(ending))


@dataclass(frozen=True)
class Shard:
    file: File
    rules: Rules
    outer: dict[str, str] = field(default_factory=dict)
    """Fields that hold for all its images, unless they have their own."""
    wrapper: str | None = None

    @property
    def name(self) -> str:
        return self.file.uri

    @property
    def digest(self) -> str:
        # Every field is plain data, so an option added later is covered too.
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:32]

    def items(self) -> Iterator[Item | BadInputError]:
        return self.rules.apply(self.found(read=True))

    def found(self, *, read: bool) -> Iterator[Item | BadInputError]:
        """Before the rules. Without `read`, images are passed over and cannot be read later."""
        try:
            if suffix(self.name) != ".parquet":
                yield from Archive(self.file, self.rules, self.wrapper).items(self.outer, read=read)
                return
            # The folders above Parquet files are a data set's configurations, not labels.
            outer = {name: value for name, value in self.outer.items() if name != "label"}
            for item in parquet_items(self.file, self.rules.own_reading, read=read):
                yield (
                    replace(item, fields={**outer, **item.fields})
                    if isinstance(item, Item)
                    else item
                )
        except BadInputError as error:  # under the part's own name, as the rest of it is unread
            yield error if error.source == self.name else BadInputError(self.name, str(error))
