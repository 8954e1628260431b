"""What a channel is: settings, the spaces it fills, and a function from a picture to descriptors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from leafindex.describe.local.rmmh import HashModel
from leafindex.describe.networks.runtime import Runtime
from leafindex.describe.networks.spec import NetworkSpec
from leafindex.images.picture import Picture
from leafindex.records import Kind

Descriptors = dict[str, NDArray[Any]]
"""One image's descriptors by space key. A space that the image lacks is left out."""


@dataclass(frozen=True)
class Space:
    """One descriptor and the way to compare it."""

    key: str
    """`channel` or `channel/part`, unique in a profile."""
    metric: Literal["cosine", "l1", "matches"]
    dimension: int
    weight: float = 1.0
    """Its say in the fusion until a collection's labels teach a better one."""

    @property
    def channel(self) -> str:
        return self.key.partition("/")[0]


@dataclass(frozen=True)
class Tools:
    """What channels may use besides the picture."""

    runtime: Runtime
    hash_model: HashModel


class Channel(BaseModel, ABC):
    """One kind of evidence. Its fields are its settings in a profile."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]
    version: ClassVar[str] = ""
    """Set it to vouch for edits to the code: descriptors then count as changed only when it does."""
    search_settings: ClassVar[frozenset[str]] = frozenset({"stage"})
    """The fields that no descriptor depends on, and that `configure` may therefore change."""

    stage: int = 0
    """`identify` asks the lowest stage first, and goes on to the next only on a close call."""
    kinds: tuple[Kind, ...] = ()
    """Describe only these kinds of image; all of them when empty."""

    @abstractmethod
    def spaces(self) -> list[Space]: ...

    @abstractmethod
    def describe(self, picture: Picture, tools: Tools) -> Descriptors:
        """Vectors of shape (dimension,) by space key; empty to sit this image out."""

    def networks(self) -> list[NetworkSpec]:
        return []
