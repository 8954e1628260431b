"""An image that a caller names, wherever it is kept."""

from leafindex.blobs.files import find_file
from leafindex.errors import BadInputError
from leafindex.images.inputs import ImageInput, file_bytes, input_name
from leafindex.records import printable
from leafindex.sources.streams import read_file


def named_bytes(image: ImageInput) -> tuple[str, bytes]:
    name = printable(input_name(image))
    if not (isinstance(image, str) and image.startswith("s3://")):
        return name, file_bytes(image, name)
    if not (file := find_file(image)):
        raise BadInputError(name, "no such object")
    return name, read_file(file)
