"""One archive or Parquet file, as a part."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from leafindex.blobs.files import File
from leafindex.errors import BadInputError
from leafindex.sources.formats.archive import Archive
from leafindex.sources.formats.parquet import parquet_items
from leafindex.sources.labels.columns import ReadOptions
from leafindex.sources.labels.rules import Rules
from leafindex.sources.part import Item
from leafindex.sources.paths import is_archive, suffix


def is_packed(uri: str) -> bool:
    return is_archive(uri) or suffix(uri) == ".parquet"


@dataclass(frozen=True)
class PackedFile:
    file: File
    rules: Rules
    outer: dict[str, str] = field(default_factory=dict)
    """Fields that hold for all its images, unless they have their own."""
    wrapper: str | None = None
    table: File | None = None
    """The metadata file that lies beside the archive, or above it."""

    @classmethod
    def images_of(cls, file: File) -> PackedFile:
        """For its images' bytes alone, however its names, tables and dates are written."""
        return cls(
            file, Rules(ReadOptions(date_order="dmy", name_encoding="cp437"), images_only=True)
        )

    @property
    def name(self) -> str:
        return self.file.uri

    @property
    def digest(self) -> str:
        # Indexes store this, so the text is a format: a new option is added only when it is set.
        def file(one: File | None) -> str:
            return f"File(uri={one.uri!a}, size={one.size}, stamp={one.stamp!a})" if one else "None"

        rules, options = self.rules, self.rules.options
        text = (
            f"Shard(file={file(self.file)}, rules=Rules(reading=Reading("
            f"columns={options.columns!a}, encoding={options.encoding!a}, "
            f"date_order={options.date_order!a}), metadata={file(rules.metadata)}, "
            f"name_pattern={rules.name_pattern!a}, label={rules.label!a}, "
            f"aliases={rules.aliases!a}, where={rules.where!a}), "
            f"outer={self.outer!a}, wrapper={self.wrapper!a})"
        )
        text += f" names={options.name_encoding!a}" * (options.name_encoding != "utf-8")
        text += f" table={file(self.table)}" * bool(self.table) + " bare" * rules.images_only
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def items(self) -> Iterator[Item | BadInputError]:
        return self.rules.apply(self.found(read=True))

    def found(self, *, read: bool) -> Iterator[Item | BadInputError]:
        """Before the rules. Without `read`, images are passed over and cannot be read later."""
        try:
            if suffix(self.name) != ".parquet":
                yield from Archive(self.file, self.rules, self.wrapper, self.table).items(
                    self.outer, read=read
                )
                return
            # The folders above Parquet files are a data set's configurations, not labels.
            outer = {name: value for name, value in self.outer.items() if name != "label"}
            for item in parquet_items(self.file, self.rules.own_options, read=read):
                yield (
                    replace(item, fields={**outer, **item.fields})
                    if isinstance(item, Item)
                    else item
                )
        except BadInputError as error:  # under the part's own name, as the rest of it is unread
            yield error if error.source == self.name else BadInputError(self.name, str(error))
