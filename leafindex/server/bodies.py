"""What /v1 takes and answers. A field that the caller may not see is left out, not null."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from leafindex.index import LabelCheck
from leafindex.records import MAX_TEXT_LENGTH, Claim, Details, Origin
from leafindex.server.keys import Role
from leafindex.server.reviewer import ReviewState
from leafindex.server.settings import MAX_FILTERS

Point = tuple[float, float]


class _Body(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Problem(_Body):
    detail: str
    """The cause, fit to show to a user."""


class Image(Details):
    """An image's record, as far as the caller may see it."""

    model_config = ConfigDict(extra="ignore", use_attribute_docstrings=True)

    id: str
    thumbnail: str
    """A path on this server that needs no key."""
    editable: bool
    """Whether the caller may change or remove it."""
    source: str | None = None
    origins: tuple[Origin, ...] = ()
    owner: str | None = None
    relabelled: bool = False
    conflict: tuple[str, ...] = ()
    claims: tuple[Claim, ...] = ()
    sighting: str | None = None
    """Shared by the images of one and the same leaf."""
    held: str | None = None
    """Why its label does not count until a curator has set or confirmed it."""


class Match(Image):
    score: float
    duplicate: bool
    """It shows the very leaf that the query does."""


class Matches(_Body):
    query: str
    matches: list[Match]
    channels: list[str]
    missing: list[str]
    """Parts of the index that did not answer in time. If any, the answer is partial."""


class Contribution(Image):
    duplicates: list[Image] | None
    """Other images of the same leaf. Null if the index could not be asked just then."""
    check: LabelCheck | None
    """What the index makes of the label that was sent, leaving out the image's copies."""


class Images(_Body):
    images: list[Image]
    total: int
    next: int | None
    """Pass it as `before` for the next page."""


class LabelCount(_Body):
    label: str
    images: int
    thumbnail: str


class Labels(_Body):
    labels: list[LabelCount]
    total: int


class Figure(_Body):
    """Sizes and points (x, y) are fractions of the picture's long side."""

    picture: str
    """A JPEG thumbnail, as a data URL."""
    size: Point
    outline: list[Point]
    points: list[Point]
    """Verified local matches: point i of one figure matches point i of the other."""


class Explanation(_Body):
    query: Figure
    example: Figure


class Suspect(_Body):
    images: list[Image]
    """One plant's, which were judged together."""
    score: float
    """The probability of their present label."""
    alternative: str | None
    alternative_score: float
    calibrated: bool


class Pair(_Body):
    earlier: Image
    later: Image
    score: float
    """From 0.8 for one picture, from 0.5 for two pictures of one leaf."""


class Review(_Body):
    state: ReviewState
    progress: float
    held: list[Image]
    """Contributions that wait for a curator. They are listed whatever the state."""
    duplicates: list[Pair]
    mislabels: list[Suspect]
    more: bool
    """Whether a list was cut at `limit`."""


class Status(_Body):
    name: str | None
    """The key's name; null on a server with no keys."""
    role: Role
    images: int
    labels: int
    channels: list[str]


Condition = Annotated[str, StringConstraints(pattern=r"^[^=]+=", max_length=MAX_TEXT_LENGTH)]


class Strict(BaseModel):
    """A misspelt or misplaced parameter is refused: ignoring it would answer another question."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Filtered(Strict):
    where: Annotated[list[Condition], Field(max_length=MAX_FILTERS)] = []
    """FIELD=VALUE. Repeat it: any value of one field, all of the fields."""
