"""What an ingest would take, found without decoding an image."""

from collections import Counter
from dataclasses import dataclass, field

from leafindex.errors import BadInputError
from leafindex.records import parse_details, printable
from leafindex.sources.collection import Collection


@dataclass
class Preview:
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
