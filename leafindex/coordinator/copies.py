"""Find the stored images that show the same leaf as some image."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.snapshot import Snapshot
from leafindex.describe.channel import Descriptors, Space
from leafindex.describe.local.channel import LOCAL
from leafindex.describe.local.rmmh import Features
from leafindex.describe.profile import Profile
from leafindex.errors import UnavailableError
from leafindex.match.copies.compare import LEAST_MATCHES, Comparable, copy_score, feature_matches
from leafindex.match.copies.signatures import near, signatures
from leafindex.match.copies.thumbnail import Thumbnail
from leafindex.match.local.hash_table import HashTable
from leafindex.store.segments import THUMBNAIL
from leafindex.support.background import within

_BY_FEATURES, _BY_VECTOR = 4, 2
_PROBES = 4  # a copy's codes lie closer than those of a leaf that is merely alike


@dataclass(frozen=True)
class Candidates:
    """An image, and the stored ones whose thumbnails are worth comparing with its own."""

    thumbnail: bytes
    features: Features | None
    others: Mapping[int, Features | None]
    """By ordinal."""
    signed: Collection[int]
    """Those of them whose signatures are near its own."""


def copy_spaces(profile: Profile) -> list[Space]:
    """The descriptors that finding copies has a use for."""
    if profile.local is None:
        return []
    return [*profile.local.spaces(), *[one for one in profile.spaces if one.metric == "cosine"][:1]]


def copies_of(
    snapshot: Snapshot, thumbnail: bytes, descriptors: Descriptors, allowed: NDArray[np.bool_]
) -> dict[int, float]:
    """By ordinal, the scores of its copies among the allowed images, best first."""
    return scored(snapshot, [candidates(snapshot, thumbnail, descriptors, allowed)])[0]


def candidates(
    snapshot: Snapshot,
    thumbnail: bytes,
    descriptors: Descriptors,
    allowed: NDArray[np.bool_],
    ranked: Sequence[int] | None = None,
) -> Candidates:
    """Those with a near signature, and those nearest by descriptors with enough features in common.

    `ranked` are the nearest, if a search has found them already.
    """
    signed = near(snapshot.signatures(), signatures(Thumbnail(thumbnail)), allowed)
    if (features := descriptors.get(LOCAL)) is None:
        return Candidates(thumbnail, None, dict.fromkeys(signed), signed)
    lists = _nearest(snapshot, descriptors, allowed) if ranked is None else [ranked]
    theirs = _features(snapshot, signed.union(*lists))
    firsts = {at for one in lists for at in one[:1]}
    matched = {
        at
        for at in theirs.keys() - signed
        if len(feature_matches(features, theirs[at]).mine)
        >= LEAST_MATCHES * (1 if at in firsts else 2)
    }
    return Candidates(thumbnail, features, {at: theirs.get(at) for at in signed | matched}, signed)


def scored(
    snapshot: Snapshot, images: Sequence[Candidates], seconds: float | None = None
) -> list[dict[int, float]]:
    """As `copies_of`, for each. Thumbnails are stored in groups, so many are best read together.

    `seconds` limits the wait for them.
    """
    wanted = sorted({at for image in images for at in image.others})
    read = partial(snapshot.catalogue.cells, wanted, [THUMBNAIL])
    cells = within(seconds, read) if seconds and wanted else read()
    thumbnails = {at: cell[THUMBNAIL] or b"" for at, cell in zip(wanted, cells, strict=True)}
    results = []
    for image in images:
        mine, scores = Comparable(Thumbnail(image.thumbnail), image.features), []
        for at, features in image.others.items():
            theirs = Comparable(Thumbnail(thumbnails[at]), features)
            scores.append((copy_score(mine, theirs, near_signatures=at in image.signed), at))
        results.append({at: score for score, at in sorted(scores, reverse=True) if score})
    return results


def _nearest(
    snapshot: Snapshot, descriptors: Descriptors, allowed: NDArray[np.bool_]
) -> list[Sequence[int]]:
    lists: list[Sequence[int]] = []
    # The paper's search for neighbours takes seconds an image, so its profile does without.
    if isinstance(local := snapshot.retriever.local, HashTable):
        local = replace(local, probes=_PROBES)
        try:
            lists.append(local.shortlist(descriptors[LOCAL], allowed, _BY_FEATURES)[0].tolist())
        except OSError:
            _refuse_partial(["hash table"])
    # A crop through the leaf may lose the outline, and with it most of the local features.
    for space in copy_spaces(snapshot.profile)[1:]:
        if space.key in descriptors:
            found = snapshot.retriever.gather(
                {space.key: descriptors[space.key]}, allowed, _BY_VECTOR
            )
            _refuse_partial(found.missing)
            lists.append(found.ordinals[found.distances.ravel().argsort()].tolist())
    return lists


def _features(snapshot: Snapshot, ordinals: Collection[int]) -> dict[int, Features]:
    if not ordinals:
        return {}
    replies = snapshot.retriever.shards.features(np.array(sorted(ordinals), np.int64))
    _refuse_partial([f"shard {at}" for at, reply in enumerate(replies) if reply is None])
    return {at: features for reply in replies if reply for at, features in reply.items()}


def _refuse_partial(missing: Sequence[str]) -> None:
    if missing:
        raise UnavailableError(f"no answer from: {', '.join(missing)}")
