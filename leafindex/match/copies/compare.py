"""The one rule for whether two images show the same leaf."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.describe.local.rmmh import Features
from leafindex.images.picture import Picture
from leafindex.match.copies.overlay import (
    Grey,
    Motion,
    agreement,
    frame_motion,
    refined,
    similarity,
)
from leafindex.match.copies.signatures import silhouette_signature
from leafindex.match.copies.thumbnail import Thumbnail
from leafindex.match.local.verify import PlacedCodes, verified_matches

SAME_PICTURE, SAME_LEAF = 0.8, 0.5
"""The least scores of a copy, and of another picture of the leaf."""
LEAST_MATCHES = 12
"""Fewer local features in common seldom tell how one picture lies on the other."""

_TIGHTER = 0.4  # than a search, which must let two leaves of a species match
_FRAMES_FIT, _SILHOUETTES_FIT = 0.95, 0.998
_LEAST_DETAIL, _AMPLE_DETAIL = 8, 400  # pixels
_MANY_MATCHES, _ONLY_SHIFTED, _NEARLY_EXACT = 40, 0.015, 0.93
_SAME_LEAF_MATCHES, _SAME_LEAF_SHARE = 80, 0.2
_ON_THE_LEAF = 0.9
_POINT_UNITS = 65_535


@dataclass(frozen=True)
class Comparable:
    thumbnail: Thumbnail
    features: Features | None


@dataclass(frozen=True)
class Matches:
    """Points x + iy that agree, in fractions of each picture's long side."""

    mine: NDArray[np.complex128]
    theirs: NDArray[np.complex128]
    mirrored: bool


def copy_score(one: Comparable, other: Comparable, *, near_signatures: bool) -> float:
    """From `SAME_LEAF` to 1, or 0 for different leaves. The two may come in either order."""
    one, other = sorted((one, other), key=lambda image: image.thumbnail.jpeg)
    if one.thumbnail.jpeg == other.thumbnail.jpeg:
        return float(bool(one.thumbnail.jpeg))
    by_shape = _score_by_shape(one.thumbnail, other.thumbnail) if near_signatures else 0
    return by_shape or _score_by_features(one, other)


def _score_by_shape(one: Thumbnail, other: Thumbnail) -> float:
    motion, fit = frame_motion(one.grey, other.grey)
    if fit >= _FRAMES_FIT:
        score, detail = agreement(one.grey, other.grey, motion)
        if score >= SAME_PICTURE and detail >= _LEAST_DETAIL:
            return score
    for motion in _silhouette_motions(one, other):
        if score := _moved_score(one.grey, other.grey, motion):
            return score
    return 0


def _score_by_features(one: Comparable, other: Comparable) -> float:
    if one.features is None or other.features is None:
        return 0
    found = feature_matches(one.features, other.features)
    if (count := len(found.mine)) < LEAST_MATCHES:
        return 0
    mine, theirs = one.thumbnail.grey, other.thumbnail.grey
    here, there = found.mine * max(mine.shape), found.theirs * max(theirs.shape)
    motion = similarity(here, there, mirrored=found.mirrored)[0]
    if score := _moved_score(mine, theirs, motion, count):
        return score
    share = count / max(len(one.features), len(other.features))
    many = count >= _SAME_LEAF_MATCHES and share >= _SAME_LEAF_SHARE
    if many and _on_the_leaf(one.thumbnail, here) and _on_the_leaf(other.thumbnail, there):
        return SAME_LEAF + (SAME_PICTURE - SAME_LEAF) * min(share, 0.99)
    return 0


def feature_matches(one: Features, other: Features) -> Matches:
    """The local features that one motion explains, with or without a mirror."""
    query, codes = PlacedCodes.of(one), np.array(other["code"], order="C")
    points = np.array(other["point"], order="C")
    flipped = np.stack([_POINT_UNITS - points[:, 0], points[:, 1]], axis=1)
    plain, mirrored = (
        verified_matches(query.codes, query.points, _TIGHTER * query.tolerance, codes, placed)
        for placed in (points, flipped)
    )
    pairs, unit = max(plain, mirrored, key=len), np.array([1, 1j]) / _POINT_UNITS
    return Matches(query.points[pairs[:, 0]] @ unit, points[pairs[:, 1]] @ unit, pairs is mirrored)


def _moved_score(one: Grey, other: Grey, rough: Motion, matches: int = 0) -> float:
    if (motion := refined(one, other, rough)) is None:
        return 0
    score, detail = agreement(one, other, motion)
    if detail >= _AMPLE_DETAIL:
        return score if score >= SAME_PICTURE else 0
    # Any needle can be turned and scaled to lie on any other, so that alone is not enough.
    likely = matches >= _MANY_MATCHES or np.abs(motion[:2, :2] - np.eye(2)).max() < _ONLY_SHIFTED
    return score if likely and score >= _NEARLY_EXACT and detail >= _LEAST_DETAIL else 0


def _silhouette_motions(one: Thumbnail, other: Thumbnail) -> Iterator[Motion]:
    """The two best ways to lay one silhouette on the other: a leaf is nearly its own mirror image."""

    def unlikeness(level: int) -> float:
        mine, theirs = (silhouette_signature(x.silhouettes[level]) for x in (one, other))
        return float(np.linalg.norm(mine - theirs))

    found = []
    for level in sorted(one.silhouettes.keys() & other.silhouettes.keys(), key=unlikeness)[:2]:
        mine, theirs = one.silhouettes[level].points, other.silhouettes[level].points
        for mirrored, walk in ((False, mine), (True, mine[::-1])):
            spectra = np.fft.fft([walk.conj() if mirrored else walk, theirs])
            spectra[:, 0] = 0
            # Where the walks start is arbitrary, so try every lag, in eighths of a step.
            harmonics = np.fft.fftfreq(len(walk), 1 / len(walk)).astype(int)
            padded = np.zeros(8 * len(walk), complex)
            padded[harmonics] = spectra[0] * spectra[1].conj()
            lag = np.abs(np.fft.ifft(padded)).argmax() / len(padded)
            shifted = np.fft.ifft(np.fft.fft(walk) * np.exp(2j * np.pi * harmonics * lag))
            found.append(similarity(shifted, theirs, mirrored=mirrored))
    for motion, fit in sorted(found, key=lambda one: -one[1])[:2]:
        if fit >= _SILHOUETTES_FIT:
            yield motion


def _on_the_leaf(thumbnail: Thumbnail, points: NDArray[np.complex128]) -> bool:
    """Matches elsewhere may only mean the same table, ruler or label."""
    if (outline := Picture(thumbnail.pixels).outline) is None:
        return False
    depths = [cv2.pointPolygonTest(outline.contour, (at.real, at.imag), True) for at in points]
    return bool(np.mean(np.array(depths) > -3) >= _ON_THE_LEAF)
