"""A profile: the descriptor spec, which only `reindex` changes, and the search settings."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from leafindex.describe.channel import Channel, Space
from leafindex.describe.custom import custom_channel, reference
from leafindex.describe.holistic import Holistic
from leafindex.describe.local.channel import Local
from leafindex.describe.sdepr import Sdepr
from leafindex.describe.semantic import Semantic
from leafindex.describe.shape import Shape
from leafindex.errors import UsageError

DEFAULT_PROFILE = "standard"
_BUILT_IN: dict[str, type[Channel]] = {
    channel.name: channel for channel in (Semantic, Local, Shape, Sdepr, Holistic)
}
_FOLDER = files("leafindex.describe") / "profiles"


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    channels: tuple[Channel, ...] = Field(min_length=1)
    learn: bool = True
    """Whether labels teach the metric, the fusion weights, the calibration and the early stop."""
    vote: Literal["weighted", "count"] = "weighted"
    """`count` is the papers' rule: each of the top `voters` images gives its label one vote."""
    voters: int = Field(20, ge=1, le=200)
    ridge: bool = True
    """Whether kernel ridge on the shortlist has a say beside a learnt, weighted vote."""
    absent_confident: float = Field(0.05, ge=0, le=1)
    """At most this share of the fit's trials with plants that the index lacks may be `confident`."""
    least_stops: tuple[Annotated[float, Field(ge=0.5, le=1)], ...] = Field(
        (0.95, 0.85), min_length=1
    )
    """By stage, the probability below which no early stop is learnt. The last holds for the rest.

    Errors come plant by plant, so a collection's own trials show fewer than new plants will; most of
    all in the first stage, which has the least evidence.
    """

    @field_validator("channels", mode="before")
    @classmethod
    def _build_channels(cls, tables: Any, info: ValidationInfo) -> Any:
        if not isinstance(tables, list | tuple):
            raise ValueError("write one [[channels]] table for each channel")
        return [
            _channel(dict(table), bool(info.context)) if isinstance(table, dict) else table
            for table in tables
        ]

    @field_serializer("channels")
    def _name_channels(self, channels: tuple[Channel, ...]) -> list[dict[str, Any]]:
        return [{"use": _reference(type(one)), **one.model_dump(mode="json")} for one in channels]

    @model_validator(mode="after")
    def _check_spaces(self) -> Self:
        if len({space.key for space in self.spaces}) < len(self.spaces):
            raise ValueError("two channels fill the same space")
        for channel in self.channels:
            for space in channel.spaces():
                if space.channel != channel.name:
                    raise ValueError(f"space {space.key!r} must start with {channel.name!r}")
                if space.metric == "matches" and not isinstance(channel, Local):
                    raise ValueError("only the local channel has the metric 'matches'")
        return self

    @cached_property
    def spaces(self) -> tuple[Space, ...]:
        return tuple(space for channel in self.channels for space in channel.spaces())

    @cached_property
    def vector_spaces(self) -> tuple[Space, ...]:
        return tuple(space for space in self.spaces if space.metric != "matches")

    @cached_property
    def local(self) -> Local | None:
        return next((channel for channel in self.channels if isinstance(channel, Local)), None)

    @cached_property
    def channel_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(channel.name for channel in self.channels))

    @property
    def custom_channels(self) -> list[Channel]:
        return [one for one in self.channels if type(one) not in _BUILT_IN.values()]

    @property
    def uses_ridge(self) -> bool:
        return self.ridge and self.learn and self.vote == "weighted"

    @property
    def descriptor_spec(self) -> list[dict[str, Any]]:
        """What two indexes must share, besides weights, for their descriptors to compare."""
        return [
            {"use": _reference(type(one)), **one.model_dump(exclude=set(one.search_settings))}
            for one in self.channels
        ]

    @property
    def search_settings(self) -> dict[str, Any]:
        places = self._places(self.model_dump(mode="json"))
        return {name: table[field] for name, (table, field) in places.items()}

    def configured(self, changes: Mapping[str, Any]) -> Profile:
        """With other search settings."""
        profile = self.model_dump(mode="json")
        places = self._places(profile)
        for name, value in changes.items():
            if name not in places:
                raise UsageError(
                    f"{name!r} is not a search setting: those are {', '.join(places)}. "
                    "How images are described is changed by `leafindex reindex --profile`"
                )
            table, field = places[name]
            one_for_all = isinstance(table[field], list) and isinstance(value, int | float)
            table[field] = [value] if one_for_all else value
        return parse_profile(profile, "configure")

    def _places(self, profile: dict[str, Any]) -> dict[str, tuple[dict[str, Any], str]]:
        """By search setting: the table of this dumped profile that holds it, and its name there."""
        places = {name: (profile, name) for name in profile if name not in ("name", "channels")}
        names = [channel.name for channel in self.channels]
        for channel, table in zip(self.channels, profile["channels"], strict=True):
            own = channel.name if names.count(channel.name) == 1 else channel.spaces()[0].key
            for field in sorted(channel.search_settings):
                plain = isinstance(channel, Local) and field != "stage"
                places[field if plain else f"{field}.{own}"] = table, field
        return places

    def stages(self) -> list[tuple[Channel, ...]]:
        """The channels asked by the end of each stage."""
        stages = sorted({channel.stage for channel in self.channels})
        return [tuple(one for one in self.channels if one.stage <= stage) for stage in stages]

    def select(self, names: Sequence[str] | None) -> tuple[Channel, ...]:
        """The channels with these names; all of them for None."""
        if names is None:
            return self.channels
        if not names or not set(names) <= set(self.channel_names):
            raise UsageError(
                f"cannot use the channels {', '.join(names)!r}: "
                f"the {self.name} profile has {', '.join(self.channel_names)}"
            )
        return tuple(channel for channel in self.channels if channel.name in names)


def built_in_profiles() -> list[str]:
    return sorted(entry.name.removesuffix(".toml") for entry in _FOLDER.iterdir())


def load_profile(name: str | Path) -> Profile:
    """A built-in profile by name, or a TOML file by path."""
    source = _FOLDER / f"{name}.toml" if name in built_in_profiles() else Path(name)
    if not source.is_file():
        known = ", ".join(built_in_profiles())
        raise UsageError(f"{name} is neither a file nor a built-in profile ({known})")
    try:
        settings = tomllib.loads(source.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name}: not valid TOML: {error}") from None
    return parse_profile({"name": Path(name).stem, **settings}, str(name), named=True)


def parse_profile(settings: dict[str, Any], source: str, *, named: bool = False) -> Profile:
    """`named`: the user wrote it, so its custom channels may be imported."""
    try:
        return Profile.model_validate(settings, context=named)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise UsageError(f"{source}: {'; '.join(problems)}") from None


def _channel(settings: dict[str, Any], named: bool) -> Channel:
    use = str(settings.pop("use", ""))
    if use in _BUILT_IN:
        return _BUILT_IN[use](**settings)
    if ":" not in use:
        raise ValueError(f"`use` is {use!r}, not module:Class or one of {', '.join(_BUILT_IN)}")
    return custom_channel(use, named=named)(**settings)


def _reference(channel: type[Channel]) -> str:
    built_in = _BUILT_IN.get(channel.name) is channel
    return channel.name if built_in else reference(channel)
