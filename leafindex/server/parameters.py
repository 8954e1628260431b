"""Parameters that several routes share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from leafindex.records import MAX_TEXT_LENGTH
from leafindex.server.settings import MAX_FILTERS

Condition = Annotated[str, StringConstraints(pattern=r"^[^=]+=", max_length=MAX_TEXT_LENGTH)]


class Strict(BaseModel):
    """A misspelt or misplaced parameter is refused: ignoring it would answer another question."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Filtered(Strict):
    where: Annotated[list[Condition], Field(max_length=MAX_FILTERS)] = []
    """FIELD=VALUE. Repeat it: any value of one field, all of the fields."""
