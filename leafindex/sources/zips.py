"""Open a zip and its members, within the limits."""

import zipfile
from typing import IO, Any, cast

from leafindex.errors import BadInputError
from leafindex.sources.limits import check_expansion, check_members
from leafindex.sources.stored import Stored


def checked_zip(file: Stored, stream: IO[bytes], names_encoding: str) -> zipfile.ZipFile:
    # ZipFile loads its whole directory at once, and has no public way to ask how long that is.
    internals = cast(Any, zipfile)
    if end := internals._EndRecData(stream):
        check_members(file, end[internals._ECD_ENTRIES_TOTAL])
    try:
        archive = zipfile.ZipFile(stream, metadata_encoding=names_encoding)
    except UnicodeDecodeError as error:
        # Windows Explorer writes names in the DOS code page, not in the one that Excel uses.
        raise BadInputError(
            file.uri,
            f"its names are not {names_encoding}. For a zip made on Windows in Western Europe, "
            f"give --name-encoding cp850, which reads {error.object[:200].decode('cp850')!r}; "
            "elsewhere it is cp437, cp852, cp866, cp932 or gbk",
        ) from None
    check_members(file, len(archive.infolist()))
    check_expansion(file, sum(entry.file_size for entry in archive.infolist()))
    return archive


def open_zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, uri: str) -> IO[bytes]:
    if entry.flag_bits & 1:
        raise BadInputError(uri, "it is encrypted: unpack the archive first")
    # zipfile puts no bound on what one read of the other methods expands to.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadInputError(uri, "it is not compressed with Deflate: unpack the archive first")
    try:
        return archive.open(entry)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise BadInputError(uri, f"damaged in the archive ({error})") from None
