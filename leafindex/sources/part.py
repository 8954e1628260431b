"""An image that a source offers, and a part: the unit of work, retry and resume."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from leafindex.errors import BadInputError
from leafindex.records import Origin

PART_ITEMS = 256


@dataclass(frozen=True)
class Item:
    source: str
    """Where it is, as shown to users and kept in its record."""
    stamp: str
    """Changes when its bytes do."""
    fields: Mapping[str, str]
    """Record fields by name, as text. Other names become extra fields."""
    read: Callable[[], bytes]
    """Called only for a new image, perhaps later and on another thread. Raises `BadInputError` when
    the fault is the image's, and `OSError` when its storage is down."""
    origin: Origin | None = None
    """The claims behind the label. By default, it is the source's own."""
    from_table: frozenset[str] = frozenset()
    """The fields that `--metadata` gave."""
    edited: bool = False
    """A person changed its label in an export."""


class Part(Protocol):
    """Cheap to make, and small enough to send to another process."""

    @property
    def name(self) -> str: ...

    @property
    def digest(self) -> str | None:
        """The same for as long as its items are. None when only they can tell."""

    def items(self) -> Iterator[Item | BadInputError]:
        """The same items, in the same order, every time."""


@dataclass(frozen=True)
class ItemList:
    """Loose files or downloads, with their fields already settled."""

    ready: tuple[Item | BadInputError, ...]
    digest: None = None

    @property
    def name(self) -> str:
        return f"{len(self.ready)} images from {self.ready[0].source}"

    def items(self) -> Iterator[Item | BadInputError]:
        return iter(self.ready)
