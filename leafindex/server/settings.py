"""What an operator chooses, and the limits that are fixed."""

from dataclasses import dataclass
from pathlib import Path

MAX_IMAGES = 5
MAX_IMAGE_BYTES = 32 << 20
MAX_BODY_BYTES = 64 << 20
MAX_JSON_BYTES = 1 << 20
MAX_MEGAPIXELS = 64
MAX_FORM_FIELDS = 64
MAX_FILTERS = 32
MAX_TOP = 100
MAX_PAGE = 1000
MAX_CONNECTIONS = 1000
DOWNLOAD_SECONDS = 10

PUBLIC_FIELDS = (
    "id",
    "external_id",
    "label",
    "genus",
    "family",
    "common_name",
    "gbif_taxon_key",
    "powo_id",
    "kind",
    "date",
    "contributor",
    "license",
    "held",
)
"""All that a caller below curator can see or filter by. Nothing here says where a plant grows."""


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    keys: Path | None = None
    """Without keys every caller is a curator, and only this machine may call."""
    queue: int = 32
    """How many queries may wait, and how many contributions."""
    rate: int = 6000
    """Requests a minute, for each key."""
    shared_fields: tuple[str, ...] = ()
    """Public besides `PUBLIC_FIELDS`."""
    origins: tuple[str, ...] = ()
    """Other sites whose pages may call, with a key."""
    deadline: float = 2.0
    """Seconds for which the store may be silent before a request that needs it is answered 503."""
    allow_urls: bool = False
    """Download the images whose URLs a Pl@ntNet client sends."""
    allow_private: bool = False
    """From private addresses too."""
