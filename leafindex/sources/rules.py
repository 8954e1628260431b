"""What the user says about a collection, applied to each image that a source finds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from leafindex.blobs.files import File
from leafindex.errors import BadInputError
from leafindex.records import clean_label, renamed
from leafindex.sources.columns import Reading, fields_of
from leafindex.sources.item import Item
from leafindex.sources.metadata import load_metadata
from leafindex.sources.name_pattern import name_values


@dataclass(frozen=True)
class Rules:
    """A label comes from `label`, else the table, else the file's name, else the source itself."""

    reading: Reading = field(default_factory=Reading)
    metadata: File | None = None
    name_pattern: str | None = None
    label: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    where: dict[str, list[str]] = field(default_factory=dict)

    @property
    def own_reading(self) -> Reading:
        """For the sources' own tables. Chosen columns are the metadata table's, if there is one."""
        return replace(self.reading, columns=()) if self.metadata else self.reading

    def apply(self, items: Iterable[Item | BadInputError]) -> Iterator[Item | BadInputError]:
        for item in items:
            if isinstance(item, BadInputError):
                yield item
                continue
            try:
                fields = self._fields(item)
            except BadInputError as error:
                yield error
                continue
            if all(clean_label(fields.get(name, "")) in one for name, one in self.where.items()):
                yield Item(item.source, item.stamp, fields, item.read)

    def _fields(self, item: Item) -> dict[str, str]:
        fields = dict(item.fields)
        if self.name_pattern:
            values = name_values(self.name_pattern, item.source)
            fields |= fields_of(values, item.source, replace(self.reading, columns=()))
        if self.metadata:
            fields |= load_metadata(self.metadata, self.reading).fields(item.source)
        if label := clean_label(self.label or fields.pop("label", "")):
            fields["label"] = label
            fields |= renamed(label, fields.get("genus"), self.aliases)
        return fields
