"""A fit: everything that a collection's labels have taught, as one immutable blob."""

import uuid
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from leafindex.blobs.protocol import Blobs
from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.fusion import FusionModel
from leafindex.describe.profile import Profile
from leafindex.match.vectors.metric import Metric, Projection
from leafindex.store.sealed import read_sealed
from leafindex.store.state import State

_DOUBTED = TypeAdapter(dict[str, list[int]])
_MODELS = TypeAdapter(tuple[FusionModel, ...])


@dataclass(frozen=True)
class Fit:
    """The empty fit holds the defaults for a tiny or unlabelled collection."""

    metric: Metric = field(default_factory=dict)
    models: tuple[FusionModel, ...] = ()
    doubted: dict[str, list[int]] = field(default_factory=dict)
    """By label, the ordinals of images that look far more like another."""

    def fusion_model(self, evidence: Evidence, profile: Profile) -> FusionModel:
        """The one taught on just these spaces or, failing that, on the fewest more."""
        keys = [space.key for space in evidence.spaces]
        able = [model for model in self.models if model.weights.keys() >= set(keys)]
        if not able:
            return FusionModel.untaught(evidence.spaces, equal=not profile.learn)
        model = min(able, key=lambda model: len(model.weights))
        return model if len(model.weights) == len(keys) else model.narrowed(keys)

    def to_bytes(self) -> bytes:
        arrays = {
            f"{part}:{key}": array
            for key, projection in self.metric.items()
            for part, array in vars(projection).items()
            if array is not None
        }
        models = np.frombuffer(_MODELS.dump_json(self.models), np.uint8)
        arrays["doubted"] = np.frombuffer(_DOUBTED.dump_json(self.doubted), np.uint8)
        # "judges" is the stored name of the fusion models.
        # Two equal fits must not share a name, or deleting the old one would take the new.
        return safetensors.numpy.save({**arrays, "judges": models}, {"nonce": uuid.uuid4().hex})

    @classmethod
    def load(cls, blobs: Blobs, state: State) -> Self:
        if state.fit is None:
            return cls()
        arrays = safetensors.numpy.load(read_sealed(blobs, state.fit))
        models = _MODELS.validate_json(arrays.pop("judges").tobytes())
        doubted = _DOUBTED.validate_json(bytes(arrays.pop("doubted", b"{}")))  # format 1 has none
        metric = {
            key: Projection(*(arrays.get(f"{part.name}:{key}") for part in fields(Projection)))
            for key in {name.partition(":")[2] for name in arrays}
        }
        return cls(metric, models, doubted)
