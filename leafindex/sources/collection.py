"""The sources of one ingest, and how to read them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from leafindex.blobs.files import absolute, walk
from leafindex.errors import BadInputError, UsageError
from leafindex.records import clean_label
from leafindex.sources.folder import folder_items, image_files
from leafindex.sources.item import Item
from leafindex.sources.part import BATCH_ITEMS, Batch, Part


@dataclass(frozen=True)
class Collection:
    sources: Sequence[str]
    where: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """Take only images whose fields have these values."""

    @classmethod
    def of(
        cls, sources: Sequence["str | os.PathLike[str] | Collection"], **options: Any
    ) -> "Collection":
        """Checks that every source exists, before any work is done."""
        if len(sources) == 1 and isinstance(sources[0], Collection) and not options:
            return sources[0]
        roots = [absolute(source) for source in sources if not isinstance(source, Collection)]
        if not roots or len(roots) < len(sources):
            raise UsageError("name one or more paths, or one Collection")
        for root in roots:
            walk(root)
        return cls(roots, **{name: value for name, value in options.items() if value is not None})

    def parts(self) -> Iterator[Part]:
        loose = self._loose_items()
        while ready := tuple(islice(loose, BATCH_ITEMS)):
            yield Batch(ready)

    def items(self) -> Iterator[Item | BadInputError]:
        for part in self.parts():
            yield from part.items()

    def _loose_items(self) -> Iterator[Item | BadInputError]:
        for root in self.sources:
            for item in folder_items(root):
                if isinstance(item, BadInputError) or self._wanted(item):
                    yield item

    def count(self) -> int | None:
        """How many items there will be, if a listing can tell."""
        return None if self.where else sum(1 for root in self.sources for _ in image_files(root))

    def _wanted(self, item: Item) -> bool:
        return all(
            clean_label(item.fields.get(name, ""))
            in map(clean_label, [wanted] if isinstance(wanted, str) else wanted)
            for name, wanted in self.where.items()
        )
