"""How much a collection's files may hold. docs/collections.md states each of these."""

from leafindex.errors import BadInputError
from leafindex.sources.streams import Readable

MAX_MEMBERS = 2_000_000
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 256 << 20
MAX_TAR_HEADER_BYTES = 1 << 20
MAX_SIDECAR_BYTES = 16 << 20
MAX_SCATTERED_BYTES = 1 << 30
MAX_ROW_CHARACTERS = 16_000_000
MAX_COLUMNS = 16_384  # as in Excel
MAX_WORKBOOK_CELLS = 5_000_000


def allowed_expansion(file: Readable) -> int:
    return FREE_EXPANSION_BYTES + MAX_EXPANSION * file.size


def check_expansion(file: Readable, size: int) -> None:
    if size > allowed_expansion(file):
        raise BadInputError(file.uri, f"expands to more than {MAX_EXPANSION} times its size")


def check_members(file: Readable, count: int) -> None:
    if count > MAX_MEMBERS:
        raise BadInputError(file.uri, f"holds more than the limit of {MAX_MEMBERS:,} files")


def check_sidecar(file: Readable) -> None:
    if file.size > MAX_SIDECAR_BYTES:
        raise BadInputError(file.uri, f"larger than the limit of {MAX_SIDECAR_BYTES >> 20} MiB")


def check_columns(source: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise BadInputError(source, f"has more than the limit of {MAX_COLUMNS:,} columns")
