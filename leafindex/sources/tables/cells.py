"""Values as people and spreadsheets write them."""

import datetime
import json
import re
import unicodedata
from contextlib import suppress
from typing import Literal

DateOrder = Literal["dmy", "mdy"]

CHANGED_BY_SPREADSHEETS = re.compile(
    r"[=+\-@\t\r].*|0\d+|\d{12,}|\d+\.\d*0|\d+(\.\d+)?[eE][+-]?\d+|\d{1,2}[-/]\d{1,4}", re.DOTALL
)
"""Text that a spreadsheet would take for a formula, a date or another number. In CSV, an apostrophe
goes before it."""
MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N", "-"})
MISSING |= {"#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"}  # what failed formulas leave

_KINDS = {
    "scan": "scan",
    "scanlike": "scan-like",
    "pseudoscan": "scan-like",
    "photograph": "photograph",
    "photo": "photograph",
}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.:](\d\d?)[-/.:](\d\d?)(?:[ T][^/]*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})(?:[ T,].*)?")
_SPELLED = ("%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DEGREES = re.compile(
    r"([-+NSEW]?) *(\d++(?:\.\d++)?)[°: ]*(?:([\d.]++)['\u2032: ]*(?:([\d.]++)[\"' ]*)?)?([NSEW]?)"
)
_DECIMAL = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)(E[-+]?\d++)?", re.ASCII)
_AXES = {"latitude": (90, "NS"), "longitude": (180, "EW")}


def cell_text(value: object) -> str:
    if value is None or value != value:  # NaN is how data frames say "none"
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # a column of ids with a gap in it becomes floats
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    text = str(value).strip()
    return text[1:] if text[:1] == "'" and CHANGED_BY_SPREADSHEETS.fullmatch(text[1:]) else text


def simplified(name: str) -> str:
    """A name without its letter case, spacing, punctuation or namespace, such as `dwc:`."""
    local = re.sub(r"^(https?://.*/|\w+:(?=\w))", "", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]", "", local).casefold()


def kind_of(text: str) -> str | None:
    return _KINDS.get(simplified(text))


def degrees(text: str, axis: str = "latitude") -> str | None:
    """A coordinate with a decimal point and a sign; None if it is not one on that axis."""
    most, sides = _AXES[axis]
    text = unicodedata.normalize("NFKC", text.replace("\u2033", '"').replace("\u00ba", "°"))
    text = text.replace(",", ".").replace("\u2212", "-").rstrip("° ").upper()
    if _DECIMAL.fullmatch(text):
        return text if abs(float(text)) <= most else None
    if not (found := _DEGREES.fullmatch(text)):
        return None
    side = found[1] + found[5]
    if side in (*sides, "-", "+") or (not side and "°" in text):
        with suppress(ValueError):
            whole, minutes, seconds = (float(part or 0) for part in found.group(2, 3, 4))
            value = whole + minutes / 60 + seconds / 3600
            if value <= most and max(minutes, seconds) <= 60:
                return str(round(-value if side in ("S", "W", "-") else value, 8))
    return None


def possible_dates(text: str) -> dict[DateOrder, datetime.date]:
    """The day that the text names, under each order in which it names one."""
    numbers: dict[DateOrder, tuple[str, ...]] = {}
    if found := _YEAR_FIRST.fullmatch(text):
        numbers = {"dmy": found.groups(), "mdy": found.groups()}
    elif found := _YEAR_LAST.fullmatch(text):
        first, separator, second, year = found.groups()
        numbers["dmy"] = (year, second, first)
        if separator != ".":  # dots are written only where the day comes first
            numbers["mdy"] = (year, first, second)
    elif len(text) >= 8:
        for form in _SPELLED:
            with suppress(ValueError):
                day = datetime.datetime.strptime(re.sub(r"[-,. ]+", " ", text), form).date()
                return {"dmy": day, "mdy": day}
    dates = {}
    for order, parts in numbers.items():
        with suppress(ValueError):
            dates[order] = datetime.date(*map(int, parts))
    return dates
