"""Vectors that a researcher made elsewhere, as one more channel."""

import io
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from leafindex.describe.channel import Channel, Descriptors, Space, Tools
from leafindex.describe.profile import Profile
from leafindex.errors import BadInputError
from leafindex.fit.cross_validation import CrossValidation
from leafindex.images.picture import Picture
from leafindex.records import Record


class _OwnChannel(Channel):
    name: ClassVar[str] = "vectors"

    metric: Literal["cosine", "l1"]
    dimension: PositiveInt

    def spaces(self) -> list[Space]:
        return [Space(self.name, self.metric, self.dimension)]

    def describe(self, picture: Picture, tools: Tools) -> Descriptors:
        return {}  # they come from the file, never from pixels


@dataclass(frozen=True)
class OwnVectors:
    path: Path
    channel: _OwnChannel
    by_name: dict[tuple[str, ...], NDArray[np.float32]]

    @classmethod
    def load(cls, path: Path) -> Self:
        """An .npz file of `names` (n,), `vectors` (n, d) and optionally `metric`."""
        data = path.read_bytes()
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                names = [PurePath(name).parts for name in file["names"].astype(str).tolist()]
                vectors = file["vectors"].astype(np.float32)
                _, dimension = vectors.shape
                channel = _OwnChannel.model_validate(
                    {"metric": str(file.get("metric", "cosine")), "dimension": dimension}
                )
        except Exception as error:  # the bytes are in memory, so whatever it is, it is their fault
            wanted = "an .npz file of `names` (text), `vectors` (n, d) and optionally `metric` (cosine or l1)"
            raise BadInputError(str(path), f"expected {wanted}: {error}") from None
        by_name = dict(zip(names, vectors, strict=False))
        if not len(by_name) == len(names) == len(vectors) or not np.isfinite(vectors).all():
            raise BadInputError(
                str(path), "it needs one distinct name for each row of finite numbers"
            )
        return cls(path, channel, by_name)

    def of(self, record: Record) -> Descriptors:
        """Found by id, by external id, or by the longest end of the image's path."""
        parts = PurePath(record.source).parts
        for name in (
            (record.id,),
            (record.external_id or "",),
            *(parts[i:] for i in range(len(parts))),
        ):
            if name in self.by_name:
                return {self.channel.name: self.by_name[name]}
        raise BadInputError(str(self.path), f"no vector for {record.source}")

    def joined_to(self, validation: CrossValidation, wanted: NDArray[np.bool_]) -> CrossValidation:
        ordinals, profile = np.flatnonzero(wanted), validation.profile
        records = validation.snapshot.catalogue.iterate(ordinals)
        last = self.channel.model_copy(update={"stage": max(one.stage for one in profile.channels)})
        settings = {name: getattr(profile, name) for name in Profile.model_fields}
        return replace(
            validation,
            profile=Profile(**settings | {"channels": (*profile.channels, last)}),
            extra=dict(zip(ordinals.tolist(), map(self.of, records), strict=True)),
        )
