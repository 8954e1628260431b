"""What the user says about a collection, applied to each image that a source finds."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from leafindex.blobs.files import File
from leafindex.errors import BadInputError, UsageError
from leafindex.records import MAX_NAME_LENGTH, Origin, clean_label, printable, renamed
from leafindex.sources.labels.columns import EDITED, ReadOptions, fields_of
from leafindex.sources.labels.metadata import load_metadata
from leafindex.sources.part import Item
from leafindex.sources.paths import STRAY_BYTES, decoded, steps, without_suffix
from leafindex.sources.urls import without_secrets

_PLACES = re.compile(r"\{(\w*)\}")


@dataclass(frozen=True)
class Rules:
    """A label comes from `label`, else the table, else the file's name, else the source itself."""

    options: ReadOptions = field(default_factory=ReadOptions)
    metadata: File | None = None
    name_pattern: str | None = None
    label: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    where: dict[str, list[str]] = field(default_factory=dict)
    images_only: bool = False
    """Pass over the tables and sidecars in an archive."""

    @property
    def own_options(self) -> ReadOptions:
        """For the sources' own tables. Chosen columns are the metadata table's, if there is one."""
        return replace(self.options, columns=()) if self.metadata else self.options

    def apply(self, items: Iterable[Item | BadInputError]) -> Iterator[Item | BadInputError]:
        reported: set[str] = set()
        for item in items:
            if isinstance(item, BadInputError):
                yield item
                continue
            try:
                ruled = self._ruled(item, reported)
            except BadInputError as error:
                yield error
                continue
            if self._passes(ruled.fields):
                yield ruled

    def excludes(self, fields: dict[str, str]) -> bool:
        """Whether `where` drops an image with these fields, whichever file it turns out to be."""
        if not self.where or self.name_pattern or self.metadata:
            return False
        return not self._passes(self._settled(fields))

    def _passes(self, fields: Mapping[str, str]) -> bool:
        return all(clean_label(fields.get(name, "")) in one for name, one in self.where.items())

    def _ruled(self, item: Item, reported: set[str]) -> Item:
        fields, encoding = dict(item.fields), self.options.name_encoding
        if stray := STRAY_BYTES.search(item.source):
            fields = {name: decoded(text, encoding) for name, text in fields.items()}
        if self.name_pattern:
            values = name_values(self.name_pattern, decoded(item.source, encoding))
            fields |= fields_of(values, item.source, replace(self.options, columns=()), reported)
        table = (
            load_metadata(self.metadata, self.options).fields(item.source) if self.metadata else {}
        )
        edited = bool(table.pop(EDITED, None)) and not self.label
        fields.pop(EDITED, None)
        origin = self._origin(fields.get("label"), self.label or table.get("label"), edited)
        fields = self._settled(fields | table)
        for name, text in fields.items() if stray else ():
            if STRAY_BYTES.search(text):
                raise BadInputError(
                    item.source,
                    f"its {name} comes from a name that is not {encoding}: rename it, or give its "
                    f"encoding, as in --name-encoding cp1252, which reads {decoded(text, 'cp1252')!r}",
                )
        return Item(item.source, item.stamp, fields, item.read, origin, frozenset(table), edited)

    def _origin(self, own: str | None, table: str | None, edited: bool) -> Origin:
        claims = {}
        for name, spelling, text in (
            ("label", "as_given", own),
            ("table_label", "table_as_given", table),
        ):
            if given := clean_label(printable(without_secrets(text or "")))[:MAX_NAME_LENGTH]:
                claims[name] = self.aliases.get(given, given)
                claims |= {spelling: given} if given in self.aliases else {}
        if "label" in claims and claims["label"] == claims.get("table_label") and not edited:
            claims["table_label"] = ""  # a table that agrees corrects nothing, and no longer does
            claims.pop("table_as_given", None)
        return Origin(source="", **claims)

    def _settled(self, fields: dict[str, str]) -> dict[str, str]:
        fields = {name: without_secrets(text) for name, text in fields.items()}
        if label := clean_label(self.label or fields.pop("label", "")):
            fields["label"] = label
            fields |= renamed(label, fields.get("genus"), self.aliases)
        return fields


@lru_cache(maxsize=8)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """As in `{label}_{n}`. A field ends at the character after it, which only the label may hold."""
    pieces = _PLACES.split(unicodedata.normalize("NFC", pattern))
    texts, names = pieces[::2], pieces[1::2]
    named = [name for name in names if name]
    if not named or not all(map(str.isidentifier, named)) or set("{}") & set("".join(texts)):
        raise UsageError(f"the name pattern {pattern!r} needs fields, as in '{{label}}_{{n}}'")
    if len(set(named)) < len(named) or not all(texts[1:-1]):
        raise UsageError(f"in {pattern!r}, each field must come once, with text between fields")
    expression = re.escape(texts[0])
    for name, after in zip(names, texts[1:], strict=True):
        value = f"[^/{'' if name == 'label' else re.escape(after[:1])}]+"
        expression += (f"(?P<{name}>{value})" if name else value) + re.escape(after)
    return re.compile(expression, re.IGNORECASE)


def name_values(pattern: str, source: str) -> dict[str, str]:
    """A pattern with slashes takes in as many folders."""
    ending = unicodedata.normalize("NFC", "/".join(steps(source)[-pattern.count("/") - 1 :]))
    for text in (without_suffix(ending), ending):
        if found := compile_pattern(pattern).fullmatch(text):
            return found.groupdict()
    raise BadInputError(source, f"its name does not fit the pattern {pattern!r}")
