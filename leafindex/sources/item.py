"""One image that a source offers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass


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
