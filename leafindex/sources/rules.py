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
from leafindex.sources.paths import STRAY_BYTES, decoded
from leafindex.sources.urls import without_secrets


@dataclass(frozen=True)
class Rules:
    """A label comes from `label`, else the table, else the file's name, else the source itself."""

    reading: Reading = field(default_factory=Reading)
    metadata: File | None = None
    name_pattern: str | None = None
    label: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    where: dict[str, list[str]] = field(default_factory=dict)
    images_only: bool = False
    """Pass over the tables and sidecars in an archive."""

    @property
    def own_reading(self) -> Reading:
        """For the sources' own tables. Chosen columns are the metadata table's, if there is one."""
        return replace(self.reading, columns=()) if self.metadata else self.reading

    def apply(self, items: Iterable[Item | BadInputError]) -> Iterator[Item | BadInputError]:
        reported: set[str] = set()
        for item in items:
            if isinstance(item, BadInputError):
                yield item
                continue
            try:
                fields = self._fields(item, reported)
            except BadInputError as error:
                yield error
                continue
            if self._passes(fields):
                yield Item(item.source, item.stamp, fields, item.read)

    def excludes(self, fields: dict[str, str]) -> bool:
        """Whether `where` drops an image with these fields, whichever file it turns out to be."""
        if not self.where or self.name_pattern or self.metadata:
            return False
        return not self._passes(self._settled(fields))

    def _passes(self, fields: dict[str, str]) -> bool:
        return all(clean_label(fields.get(name, "")) in one for name, one in self.where.items())

    def _fields(self, item: Item, reported: set[str]) -> dict[str, str]:
        fields, encoding = dict(item.fields), self.reading.name_encoding
        if stray := STRAY_BYTES.search(item.source):
            fields = {name: decoded(text, encoding) for name, text in fields.items()}
        if self.name_pattern:
            values = name_values(self.name_pattern, decoded(item.source, encoding))
            fields |= fields_of(values, item.source, replace(self.reading, columns=()), reported)
        if self.metadata:
            fields |= load_metadata(self.metadata, self.reading).fields(item.source)
        fields = self._settled(fields)
        for name, text in fields.items() if stray else ():
            if STRAY_BYTES.search(text):
                raise BadInputError(
                    item.source,
                    f"its {name} comes from a name that is not {encoding}: rename it, or give its "
                    f"encoding, as in --name-encoding cp1252, which reads {decoded(text, 'cp1252')!r}",
                )
        return fields

    def _settled(self, fields: dict[str, str]) -> dict[str, str]:
        fields = {name: without_secrets(text) for name, text in fields.items()}
        if label := clean_label(self.label or fields.pop("label", "")):
            fields["label"] = label
            fields |= renamed(label, fields.get("genus"), self.aliases)
        return fields
