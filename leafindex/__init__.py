"""Identify and search leaf images against your own collection. Start with `leafindex.open`."""

import importlib

from leafindex.errors import (
    BadInputError,
    LeafIndexError,
    ModelError,
    NotFoundError,
    RemovedError,
    StoreError,
    UnavailableError,
    UsageError,
)

TYPE_CHECKING = False  # importing typing would lengthen the moment before Ctrl-C is handled
if TYPE_CHECKING:
    from leafindex.coordinator.answers import Identification, Match, Prediction, SearchResult
    from leafindex.describe.channel import Channel, Space
    from leafindex.index import Index, open
    from leafindex.records import Record

# Imported on first use, so that `leafindex --help` does not wait for NumPy.
_HOMES = {
    "coordinator.answers": ("Identification", "Match", "Prediction", "SearchResult"),
    "describe.channel": ("Channel", "Space"),
    "index": ("Index", "open"),
    "records": ("Record",),
}

__all__ = [
    "BadInputError",
    "Channel",
    "Identification",
    "Index",
    "LeafIndexError",
    "Match",
    "ModelError",
    "NotFoundError",
    "Prediction",
    "Record",
    "RemovedError",
    "SearchResult",
    "Space",
    "StoreError",
    "UnavailableError",
    "UsageError",
    "open",
]


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
