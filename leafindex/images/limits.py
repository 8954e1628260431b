"""Which images are accepted."""

from leafindex.errors import BadInputError

MIN_SIDE = 16
MAX_PIXELS = 175_000_000
MAX_FILE_BYTES = 1 << 30
# Naming the formats keeps Pillow's other plug-ins (EPS runs Ghostscript) away from uploads.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "AVIF", "HEIF")
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .tif .tiff .webp .bmp .avif .heic .heif .hif".split()  # noqa: SIM905
)


def check_file_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise BadInputError(name, f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
