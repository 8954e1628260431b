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
Giver = Literal["upload", "table", "curator"]
REPLACED = "replaced"
UNCHECKED = "its label has not been checked yet"
"""Why a contribution is held from its commit until the index has looked at it."""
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


def label_checksum(id: str, label: str | None) -> str:
    """An export's proof that a row's label was not edited. No spreadsheet takes it for a number."""
    return "c" + hashlib.sha256(f"{id}{label or ''}".encode()).hexdigest()[:8]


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
    """A file that holds an image, and the labels that are claimed for it there."""

    model_config = ConfigDict(frozen=True)

    source: str
    stamp: str = ""
    """Changes when the file does, so that an unchanged file is skipped unread. Empty for an upload,
    whose bytes the index keeps, and `REPLACED` once the file holds another image."""
    label: str | None = None
    """The source's own claim: a folder's name, a sidecar, a sender's word."""
    table_label: str | None = None
    """The claim of `--metadata` or `--label`, where it differs. It outranks the source's own."""
    as_given: str | None = None
    """`label` as the source spells it, if a rename has changed it. Likewise `table_as_given`."""
    table_as_given: str | None = None
    external_id: str | None = None


class Claim(BaseModel):
    model_config = ConfigDict(frozen=True)

    label: str
    source: str
    """The file that it is made for."""
    by: Literal["curator", "table", "source"]


class Change(BaseModel):
    """What one commit did to one image."""

    model_config = ConfigDict(frozen=True)

    commit: int
    by: str | None = None
    """The name of the API key."""
    before: str
    """The fields that changed, as JSON. Likewise `after`."""
    after: str


class Record(Details):
    id: str
    source: str
    origins: tuple[Origin, ...]
    relabelled: bool = False
    """A curator set the label, and no ingest changes it."""
    owner: str | None = None
    """The name of the API key that contributed the image."""
    pixels: str | None = None
    """A digest of the decoded image, which stays the same when a program rewrites the file's tags."""
    given_by: dict[str, Giver] = {}
    """By field, who gave its value, unless that was its source."""
    former_taxa: dict[str, str] = {}
    """By label that it once had: its genus, family and `TAXON_FIELDS` then, as JSON."""
    history: tuple[Change, ...] = ()
    sighting: str | None = None
    """Shared by the images that show one and the same leaf."""
    held: str | None = None
    """Why a contribution does not vote until a curator has seen it."""

    @classmethod
    def new(
        cls, id: str, details: Details, source: str, stamp: str = "", owner: str | None = None
    ) -> Self:
        given = {
            "source": source,
            "stamp": stamp,
            **details.model_dump(include={"label", "external_id"}),
        }
        origin = Origin.model_validate(
            dict.fromkeys(Origin.model_fields) | given
        )  # as if read back
        return cls(id=id, source=source, origins=(origin,), owner=owner, **dict(details))

    def __eq__(self, other: object) -> bool:
        """Whatever their histories: an image that is restored equals the one that was removed."""
        blank: dict[str, Any] = {"history": ()}
        return isinstance(other, Record) and vars(self) | blank == vars(other) | blank

    @property
    def files(self) -> tuple[Origin, ...]:
        """The origins that still hold it or, if none does, those that last did."""
        return tuple(one for one in self.origins if one.stamp != REPLACED) or self.origins

    @property
    def claims(self) -> list[Claim]:
        """The highest rank first."""
        own = [(self.label if self.relabelled else None, self.source, "curator")]
        tables = [(one.table_label, one.source, "table") for one in self.files]
        sources = [(one.label, one.source, "source") for one in self.files]
        return [
            Claim.model_validate({"label": label, "source": source, "by": by})
            for label, source, by in own + tables + sources
            if label
        ]

    @property
    def claimed(self) -> tuple[str, ...]:
        """The labels that its files' claims of the highest rank give."""
        tables = {one.table_label for one in self.files if one.table_label}
        return tuple(sorted(tables or {one.label for one in self.files if one.label}))

    @property
    def conflict(self) -> tuple[str, ...]:
        """The labels that claims of equal rank disagree on. Until that is settled, `label` is None."""
        return self.claimed if not self.relabelled and len(self.claimed) > 1 else ()

    @property
    def rests_on_upload(self) -> bool:
        """It has a label, for which there is only the word of the key that sent it."""
        from_a_file = any(one.stamp and (one.label or one.table_label) for one in self.files)
        return bool(self.label and self.owner) and not (self.relabelled or from_a_file)

    def unchecked(self) -> Self:
        return self.model_copy(update={"held": UNCHECKED}) if self.rests_on_upload else self

    def fields(self) -> dict[str, str]:
        """Every field that has a value, as the text that filters compare."""
        named = {name: getattr(self, name) for name in ("id", "source", *DETAIL_FIELDS)}
        return self.extra | {name: str(value) for name, value in named.items() if value is not None}
