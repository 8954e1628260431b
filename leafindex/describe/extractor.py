"""Run a profile's channels on a picture."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.channel import Channel, Descriptors, Space, Tools
from leafindex.describe.custom import code_fingerprint
from leafindex.describe.local.rmmh import FEATURE
from leafindex.describe.networks.weights import fingerprint
from leafindex.describe.profile import Profile
from leafindex.errors import LeafIndexError, ModelError
from leafindex.images.picture import Picture

PREPROCESSING = "2"
"""Raise it when decoding, the outline or a channel changes so that old descriptors no longer compare."""


@dataclass(frozen=True)
class Extractor:
    profile: Profile
    tools: Tools

    def describe(self, picture: Picture, channels: Iterable[Channel] | None = None) -> Descriptors:
        """Descriptors in the precision they are stored in, so that a query equals its stored twin."""
        descriptors: Descriptors = {}
        for channel in self.profile.channels if channels is None else channels:
            if channel.kinds and picture.kind not in channel.kinds:
                continue
            found = channel.describe(picture, self.tools)
            for space in channel.spaces():
                if space.key in found:
                    descriptors[space.key] = _storable(space, found[space.key])
        return descriptors

    def load_networks(self) -> None:
        for channel in self.profile.channels:
            for spec in channel.networks():
                self.tools.runtime.network(spec)


def fingerprints(profile: Profile) -> dict[str, str]:
    """What must be equal for two runs' descriptors to be comparable. The device is no part of it."""
    models = {spec.model for channel in profile.channels for spec in channel.networks()}
    weights = {model: fingerprint(model) for model in sorted(models)}
    return {"preprocessing": PREPROCESSING} | weights | code_fingerprints(profile)


def code_fingerprints(profile: Profile) -> dict[str, str]:
    return {
        f"channel {one.spaces()[0].key}": code_fingerprint(one) for one in profile.custom_channels
    }


def unpack(space: Space, data: bytes) -> NDArray[Any]:
    """The inverse of a descriptor's `tobytes`."""
    descriptor = np.frombuffer(data, FEATURE if space.metric == "matches" else "<f2")
    if space.metric != "matches" and len(descriptor) != space.dimension:
        raise ModelError(
            f"the index holds {len(descriptor)} numbers for {space.key}, and its channel now gives "
            f"{space.dimension}. Put the channel's old code back, or run `leafindex reindex`."
        )
    return descriptor


def _storable(space: Space, descriptor: NDArray[Any]) -> NDArray[Any]:
    if space.metric == "matches":
        return descriptor
    if descriptor.shape != (space.dimension,) or not np.abs(descriptor).max() <= 65_504:
        raise LeafIndexError(
            f"the {space.key} descriptor must be {space.dimension} finite numbers within "
            f"±65504, and has the shape {descriptor.shape} and the peak {np.abs(descriptor).max()}"
        )
    return descriptor.astype("<f2")
