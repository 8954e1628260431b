"""An image that is being asked about, described only as far as the answer needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from leafindex.describe.channel import Channel, Descriptors


@dataclass
class QueryImage:
    name: str
    describe: Callable[[Channel], Descriptors]
    thumbnail: Callable[[], bytes] | None = None
    """Without it, a search marks no copies."""
    _described: dict[int, Descriptors] = field(default_factory=dict)

    @classmethod
    def stored(cls, name: str, descriptors: Descriptors) -> QueryImage:
        def pick(channel: Channel) -> Descriptors:
            keys = (space.key for space in channel.spaces())
            return {key: descriptors[key] for key in keys if key in descriptors}

        return cls(name, pick)

    def descriptors(self, channels: Sequence[Channel]) -> Descriptors:
        found: Descriptors = {}
        for channel in channels:
            if id(channel) not in self._described:
                self._described[id(channel)] = self.describe(channel)
            found |= self._described[id(channel)]
        return found
