"""The unit of work, retry and resume."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from leafindex.errors import BadInputError
from leafindex.sources.item import Item

BATCH_ITEMS = 256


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
class Batch:
    """Loose files or downloads, with their fields already settled."""

    ready: tuple[Item | BadInputError, ...]
    digest: None = None

    @property
    def name(self) -> str:
        return f"{len(self.ready)} images from {self.ready[0].source}"

    def items(self) -> Iterator[Item | BadInputError]:
        return iter(self.ready)
