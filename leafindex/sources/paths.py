"""Take locations apart as text. pathlib would collapse the double slash of `s3://bucket/key`."""

import os
import posixpath
import re
from contextlib import suppress

from leafindex.images.limits import IMAGE_SUFFIXES

INSIDE = "!/"
"""Stands between an archive and its member in a source."""
STRAY_BYTES = re.compile("[\udc80-\udcff]")
"""How Python gives the bytes of a file's name that are not UTF-8."""

_ARCHIVE = re.compile(r"\.(zip|tgz|tzst|tar(\.(gz|bz2|xz|zst))?)\Z", re.IGNORECASE)


def is_web(location: str) -> bool:
    return location[:8].lower().startswith(("http://", "https://"))


def is_absolute(location: str) -> bool:
    """On any platform, or a URI."""
    return bool(re.match(r"[/\\]|[A-Za-z][A-Za-z0-9]*:[/\\]", location))


def steps(location: str) -> list[str]:
    return [step for step in location.replace(os.sep, "/").split("/") if step not in ("", ".")]


def folder_and_name(location: str) -> tuple[str, str]:
    cut = max(location.rfind("/"), location.rfind(os.sep))
    return location[: max(cut, 0)], location[cut + 1 :]


def without_suffix(location: str) -> str:
    return location[: len(location) - len(_raw_suffix(location))]


def suffix(location: str) -> str:
    return _raw_suffix(location).lower()


def is_image(location: str) -> bool:
    return suffix(location) in IMAGE_SUFFIXES


def is_archive(location: str) -> bool:
    return bool(_ARCHIVE.search(location))


def archive_stem(location: str) -> str:
    name = folder_and_name(location)[1]
    return _ARCHIVE.sub("", name) if is_archive(name) else without_suffix(name)


def decoded(location: str, encoding: str) -> str:
    """With each name in it that is not UTF-8 read in `encoding`, as far as that goes."""

    def name(raw: str) -> str:
        return raw.encode(errors="surrogateescape").decode(encoding, "surrogateescape")

    with suppress(UnicodeError):  # JSON can hold halves of characters that no name does
        return "/".join(
            name(one) if STRAY_BYTES.search(one) else one for one in location.split("/")
        )
    return location


def _raw_suffix(location: str) -> str:
    return posixpath.splitext(folder_and_name(location)[1])[1]
