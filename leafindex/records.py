"""What is known about an image, apart from its pixels."""

import datetime
import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
)

from leafindex.errors import BadInputError

Kind = Literal["scan", "scan-like", "photograph"]
MAX_NAME_LENGTH = 500
MAX_TEXT_LENGTH = 10_000
MAX_EXTRA_FIELDS = 300
TAXON_FIELDS = ("common_name", "gbif_taxon_key", "powo_id")
"""Further fields that describe the label, not the image."""


def clean_label(text: str) -> str:
    """Labels that differ only in spacing or in Unicode form are one label."""
    visible = text.replace("\u200b", "").replace("\ufeff", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def near_twins(labels: Iterable[str]) -> list[list[str]]:
    """Groups of labels that differ only in letter case, accents, underscores or punctuation."""
    groups: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for label in sorted(set(labels)):
        plain = unicodedata.normalize("NFKD", label.replace("\u00d7", "x")).casefold()
        # Numbers stay apart: the lines 1-12 and 11-2 are no twins.
        groups[tuple(re.findall(r"\d+|[^\W\d_]", plain)) or (label,)].append(label)
    return [group for group in groups.values() if len(group) > 1]


def renamed(label: str | None, genus: str | None, names: Mapping[str, str]) -> dict[str, str]:
    """The fields that change when labels take new `names`. A genus follows its species."""
    if label is None or label not in names:
        return {}
    first, *rest = names[label].split()
    follows = rest and genus == label.split()[0]
    return {"label": names[label]} | ({"genus": first} if follows else {})


def printable(name: str) -> str:
    """A file name that is not valid Unicode, with its stray bytes spelled out."""
    return name.encode(errors="backslashreplace").decode()


def image_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH)]
Label = Annotated[
    Name, BeforeValidator(lambda text: clean_label(text) if isinstance(text, str) else text)
]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH)]


class Details(BaseModel):
    """What a user can say about an image."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    label: Label | None = None
    external_id: Name | None = None
    genus: Label | None = None
    family: Label | None = None
    plant: Name | None = None
    """The individual or the observation. Images of one plant share one vote."""
    contributor: Name | None = None
    kind: Kind | None = None
    license: Name | None = None
    date: datetime.date | None = None
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Field(ge=-180, le=180)] | None = None
    extra: Annotated[dict[Name, Text], Field(max_length=MAX_EXTRA_FIELDS)] = {}
    """Any further columns, as text."""

    @field_validator("date", mode="before")
    @classmethod
    def _refuse_bare_numbers(cls, value: object) -> object:
        # pydantic would read "2019" as seconds since 1970.
        return datetime.datetime.fromisoformat(value).date() if isinstance(value, str) else value


DETAIL_FIELDS = tuple(name for name in Details.model_fields if name != "extra")


def parse_details(fields: Mapping[str, Any], source: str) -> Details:
    """Details from flat fields. Blank values are left out, and unknown names go to `extra`."""
    texts = {
        name: printable(str(value)).strip() for name, value in fields.items() if value is not None
    }
    given = {name: text for name, text in texts.items() if clean_label(text)}
    known: dict[str, Any] = {name: given.pop(name) for name in DETAIL_FIELDS if name in given}
    try:
        return Details(**known, extra=given)
    except ValidationError as error:
        problem = error.errors()[0]
        field, value = str(problem["loc"][-1])[:60], str(problem["input"])[:60]
        raise BadInputError(source, f"{field} {value!r}: {problem['msg']}") from None


class Origin(BaseModel):
    """One place an image came from, and what it was called there."""

    model_config = ConfigDict(frozen=True)

    source: str
    stamp: str = ""
    """Changes when the file does, so that an unchanged file is skipped unread."""
    label: str | None = None
    external_id: str | None = None


class Record(Details):
    id: str
    source: str
    origins: tuple[Origin, ...]
    relabelled: bool = False
    """A person set the label, and no ingest changes it."""
    owner: str | None = None
    """The name of the API key that contributed the image."""

    @classmethod
    def new(
        cls, id: str, details: Details, source: str, stamp: str = "", owner: str | None = None
    ) -> Self:
        origin = Origin(
            source=source, stamp=stamp, label=details.label, external_id=details.external_id
        )
        return cls(id=id, source=source, origins=(origin,), owner=owner, **dict(details))

    @property
    def conflict(self) -> tuple[str, ...]:
        """The labels that sources disagree on. Until a relabel settles it, `label` is None."""
        claims = sorted({origin.label for origin in self.origins if origin.label})
        return tuple(claims) if len(claims) > 1 and not self.relabelled else ()

    def with_label(self, label: str | None) -> Self:
        changes: dict[str, Any] = {"label": label, "relabelled": True}
        if self.label not in (None, label):  # they described the old label
            changes |= {"genus": None, "family": None}
        return self.model_copy(update=changes)

    def under_names(self, names: Mapping[str, str]) -> Self:
        """This record with its labels renamed. Merging two of them can settle a conflict."""
        origins = tuple(
            origin.model_copy(update=renamed(origin.label, None, names)) for origin in self.origins
        )
        changes: dict[str, Any] = {"origins": origins, **renamed(self.label, self.genus, names)}
        if self.conflict and len(claims := {one.label for one in origins} - {None}) == 1:
            changes["label"] = claims.pop()
        return self.model_copy(update=changes)

    def merged_with(self, again: "Record", *, overwrite: bool = False) -> Self:
        """This record after the same bytes arrived again. Only `overwrite` replaces what is known."""
        origins = list(self.origins)
        for origin in again.origins:
            same_file = [i for i, old in enumerate(origins) if old.source == origin.source]
            if same_file and origin.stamp:
                old = origins[same_file[0]]
                base, other = (origin, old) if overwrite else (old, origin)
                # A source that has fallen silent about the label does not erase it.
                kept = {"stamp": origin.stamp, "label": base.label or other.label}
                origins[same_file[0]] = base.model_copy(update=kept)
            elif origin not in origins:
                origins.append(origin)
        older, newer = (self, again) if overwrite else (again, self)
        changes: dict[str, Any] = {
            name: getattr(older if getattr(newer, name) is None else newer, name)
            for name in DETAIL_FIELDS
        }
        claims = {origin.label for origin in origins if origin.label}
        if self.relabelled:
            changes |= {"label": self.label, "genus": self.genus, "family": self.family}
        else:
            changes["label"] = claims.pop() if len(claims) == 1 else None
        changes |= {"extra": older.extra | newer.extra, "origins": tuple(origins)}
        return self.model_copy(update=changes)

    def fields(self) -> dict[str, str]:
        """Every field that has a value, as the text that filters compare."""
        named = {name: getattr(self, name) for name in ("id", "source", *DETAIL_FIELDS)}
        return self.extra | {name: str(value) for name, value in named.items() if value is not None}
