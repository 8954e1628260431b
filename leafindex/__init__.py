"""Identify and search leaf images against your own collection. Start with `leafindex.open`."""

import importlib

from leafindex.errors import (
    BadInputError,
    ForbiddenError,
    LeafIndexError,
    MissingSourcesError,
    ModelError,
    NotFoundError,
    RemovedError,
    StoreError,
    TakenError,
    UnavailableError,
    UsageError,
)

TYPE_CHECKING = False  # importing typing would lengthen the moment before Ctrl-C is handled
if TYPE_CHECKING:
    from leafindex.coordinator.answers import Identification, Match, Prediction, SearchResult
    from leafindex.describe.channel import Channel, Space
    from leafindex.describe.networks.cores import limit_thread_pools
    from leafindex.index import Contributor, Index, open
    from leafindex.records import Record
    from leafindex.store.filters import parse_filters

# Imported on first use, so that `leafindex --help` does not wait for NumPy.
_HOMES = {
    "coordinator.answers": ("Identification", "Match", "Prediction", "SearchResult"),
    "describe.channel": ("Channel", "Space"),
    "index": ("Contributor", "Index", "open"),
    "describe.networks.cores": ("limit_thread_pools",),
    "store.filters": ("parse_filters",),
    "records": ("Record",),
}

__all__ = [
    "BadInputError",
    "Channel",
    "Contributor",
    "ForbiddenError",
    "Identification",
    "Index",
    "LeafIndexError",
    "Match",
    "MissingSourcesError",
    "ModelError",
    "NotFoundError",
    "Prediction",
    "Record",
    "RemovedError",
    "SearchResult",
    "Space",
    "StoreError",
    "TakenError",
    "UnavailableError",
    "UsageError",
    "limit_thread_pools",
    "open",
    "parse_filters",
]


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
