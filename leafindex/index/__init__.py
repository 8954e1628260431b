"""The public `Index`."""

from leafindex.index.index import Index
from leafindex.index.opening import open

__all__ = ["Index", "open"]
