"""The facade: `Index`, and all else that the command line and the server may use from below it."""

from leafindex.blobs.folder import sync_folder, write_synced
from leafindex.coordinator.answers import Identification, LabelCheck, Prediction
from leafindex.curate.duplicates import Duplicate
from leafindex.curate.explain import Figure
from leafindex.images.inputs import NamedImage
from leafindex.images.limits import FORMATS
from leafindex.index.browsing import LabelTaxonomy
from leafindex.index.index import Index
from leafindex.index.opening import open
from leafindex.index.queries import images_in
from leafindex.index.table_files import SPREADSHEETS, check_destination, write_spreadsheet
from leafindex.ingest.bulk import IngestReport
from leafindex.ingest.contribution import UPLOAD, Contributor
from leafindex.sources.collection import Collection, preview
from leafindex.sources.download import Downloader
from leafindex.sources.labels.renames import read_renames
from leafindex.sources.urls import public_url
from leafindex.store.catalogue import Where
from leafindex.store.history import Event
from leafindex.support.background import lower_thread_priority
from leafindex.support.memory import use_one_arena

__all__ = [
    "FORMATS",
    "SPREADSHEETS",
    "UPLOAD",
    "Collection",
    "Contributor",
    "Downloader",
    "Duplicate",
    "Event",
    "Figure",
    "Identification",
    "Index",
    "IngestReport",
    "LabelCheck",
    "LabelTaxonomy",
    "NamedImage",
    "Prediction",
    "Where",
    "check_destination",
    "images_in",
    "lower_thread_priority",
    "open",
    "preview",
    "public_url",
    "read_renames",
    "sync_folder",
    "use_one_arena",
    "write_spreadsheet",
    "write_synced",
]
