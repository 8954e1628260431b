"""What queries return. `model_dump(mode="json")` gives the command line's JSON."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class _Answer(BaseModel):
    model_config = ConfigDict(frozen=True)


class Prediction(_Answer):
    label: str
    score: float
    """The probability that this is the plant or, if the answer is not `calibrated`, a share of the vote."""
    examples: list[str]
    """Ids of the label's images that are closest to the query, closest first."""


class Taxon(_Answer):
    rank: Literal["genus", "family"]
    name: str
    score: float


class Identification(_Answer):
    query: str | list[str]
    """The image's name; a list for several images of one plant."""
    predictions: list[Prediction]
    confident: bool
    """False for a close call, a plant that the index seems to lack, or a picture of no leaf."""
    calibrated: bool
    """False when the index has too few labelled plants to test itself on, or does not learn.

    The scores then only rank its labels: the first may be 1 for a plant that it lacks.
    """
    taxon: Taxon | None = None
    """When not confident: the genus or family, if that much is sure."""
    channels: list[str]
    missing: list[str] = []
    """Parts of the index that did not answer in time. If any, the answer is partial."""


class Match(_Answer):
    id: str
    label: str | None
    source: str
    score: float
    """Near 1 for the same image, 0.5 for a typical one of the query's nearest. No probability."""
    external_id: str | None = None
    duplicate: bool = False
    """It shows the very leaf that the query does."""


class SearchResult(_Answer):
    query: str
    matches: list[Match]
    channels: list[str]
    missing: list[str] = []


Verdict = Literal["agrees", "disagrees", "unsure", "no reference"]


class LabelCheck(_Answer):
    subject: str
    """The image's source, or the value that its group shares."""
    label: str
    verdict: Verdict
    score: float
    """The probability of the claimed label."""
    alternative: str | None
    """The likeliest other label. With `no reference`, that is what the image looks like."""
    alternative_score: float
    alternative_confident: bool = False
    """`identify` would give the alternative as a confident answer."""
    calibrated: bool = True
    """False if the scores are only shares of the vote."""
    ids: list[str] = []

    @property
    def doubtful(self) -> bool:
        """The evidence is against the label, even if no other image has it."""
        return self.verdict == "disagrees" or self.alternative_confident
