"""Filters as people write them, on the command line and in URLs."""

from collections.abc import Iterable

from leafindex.errors import UsageError


def parse_filters(filters: Iterable[str] | None) -> dict[str, list[str]]:
    """FIELD=VALUE texts, as the values that each field may have."""
    where: dict[str, list[str]] = {}
    for text in filters or ():
        field, equals, value = text.partition("=")
        if not (equals and field.strip()):
            raise UsageError(f"{text!r} is not of the form FIELD=VALUE")
        where.setdefault(field.strip(), []).append(value.strip())
    return where
