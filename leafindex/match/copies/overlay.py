"""Lay one thumbnail over another, and measure how well they agree where they agree least."""

from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.float32]
"""(height, width), from 0 to 255."""
Motion = NDArray[np.float64]
"""(3, 3): takes (x, y, 1) in one picture to the other. A pixel's centre is at whole numbers."""

_FINE, _WINDOW = 1.0, 9  # pixels: JPEG noise is finer than this band, and lighting is coarser
_NOISE = 4.0  # grey levels of detail that say nothing
_RIM = 4  # pixels at a frame's edge that resampling mixes with whatever lay outside it
_LEAST_OVERLAP = 0.7  # of the smaller frame
_STEPS, _SAMPLES = 6, 600
_LEVELS = ((4, 0.97), (2, 0.98), (1, 0.98))  # how much smaller, and the correlation needed there
_MOST_SCALE = 8


def stretch(x: float, y: float) -> Motion:
    """What resizing by these factors does."""
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def shrunk(grey: Grey, scale: float) -> tuple[Grey, Motion]:
    """A smaller picture, and the motion to it. Nothing is enlarged."""
    height, width = grey.shape
    size = max(2, round(width * scale)), max(2, round(height * scale))
    if scale > 0.95:
        return grey, np.eye(3)
    small = np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), np.float32)
    return small, stretch(size[0] / width, size[1] / height)


def frame_motion(one: Grey, other: Grey) -> tuple[Motion, float]:
    """The best of the eight ways to lay frame on frame, and the pictures' rough correlation then."""
    side = 16
    mine, theirs = (cv2.resize(x, (side, side), interpolation=cv2.INTER_AREA) for x in (one, other))
    mine, theirs = ((x - x.mean()) / (x.std() + 1e-3) for x in (mine, theirs))
    ways = list(product((False, True), (1, -1), (1, -1)))
    fits = [((mine.T if swap else mine)[::y, ::x] * theirs).mean() for swap, x, y in ways]
    swap, x, y = ways[int(np.argmax(fits))]
    turn = np.array([[x, 0, (side - 1) * (x < 0)], [0, y, (side - 1) * (y < 0)], [0, 0, 1]])
    turn = turn[:, [1, 0, 2]] if swap else turn
    inward = stretch(side / one.shape[1], side / one.shape[0])
    return stretch(other.shape[1] / side, other.shape[0] / side) @ turn @ inward, float(max(fits))


def agreement(one: Grey, other: Grey, motion: Motion) -> tuple[float, int]:
    """The correlation of their detail in the worst small window, which is near 1 only for copies.

    A mean would not do: two leaves beside the same ruler agree nearly everywhere.
    The second number is how many pixels show any detail.
    """
    scale = _scale(motion)
    if scale < 1:  # compare at the coarser one's resolution
        one, other, motion, scale = other, one, np.linalg.inv(motion), 1 / scale
    other, to_small = shrunk(other, 1 / scale)
    laid, inside = _warped(other, to_small @ motion, one.shape)
    if inside.sum() < _LEAST_OVERLAP * min(_inner_area(one), _inner_area(other)):
        return 0, 0
    mine, theirs = _detail(one, inside), _detail(laid, inside)
    detail = min(int(np.count_nonzero(np.abs(x) > _NOISE)) for x in (mine, theirs))
    if not detail:
        return 0, 0
    theirs *= np.clip(np.linalg.norm(mine) / np.linalg.norm(theirs), 0.5, 2)  # contrast may differ
    window = (_WINDOW, _WINDOW)
    difference = cv2.blur(np.square(mine - theirs), window)
    energy = cv2.blur(np.square(mine) + np.square(theirs), window)
    return max(0, 1 - float((difference / (energy + 2 * _NOISE**2)).max())), detail


def similarity(
    points: NDArray[np.complex128], others: NDArray[np.complex128], *, mirrored: bool
) -> tuple[Motion, float]:
    """The shift, turn and scale that take points (x + iy) nearest to the others, and their correlation."""
    points, sign = (points.conj(), -1) if mirrored else (points, 1)
    mine, theirs = points - points.mean(), others - others.mean()
    turn = np.vdot(mine, theirs) / (np.vdot(mine, mine) + 1e-9)
    shift = others.mean() - turn * points.mean()
    rows = [[turn.real, -sign * turn.imag, shift.real], [turn.imag, sign * turn.real, shift.imag]]
    fit = abs(turn) * np.linalg.norm(mine) / (np.linalg.norm(theirs) + 1e-9)
    return np.array([*rows, [0, 0, 1]]), float(fit)


def refined(one: Grey, other: Grey, motion: Motion) -> Motion | None:
    """An exact motion from a rough one. None as soon as the pictures turn out to differ."""
    for blur, needed in _LEVELS:
        scale = _scale(motion)
        if not 1 / _MOST_SCALE < scale < _MOST_SCALE:
            return None
        mine, to_mine = shrunk(one, min(1, scale) / blur)
        theirs, to_theirs = shrunk(other, min(1, 1 / scale) / blur)
        small, fit = _descend(mine, theirs, to_theirs @ motion @ np.linalg.inv(to_mine))
        if fit < needed:
            return None
        motion = np.linalg.inv(to_theirs) @ small @ to_mine
    return motion


def _descend(one: Grey, other: Grey, motion: Motion) -> tuple[Motion, float]:
    """Inverse compositional Lucas-Kanade over shifts, turns and scales, on the steepest pixels."""
    one, other = (np.asarray(cv2.GaussianBlur(x, (5, 5), _FINE), np.float32) for x in (one, other))
    inside = _warped(other, motion, one.shape)[1]
    dx, dy = (cv2.Sobel(one, cv2.CV_32F, x, 1 - x, scale=1 / 8) * inside for x in (1, 0))
    steepness = (dx * dx + dy * dy).ravel()
    at = np.flatnonzero(steepness > steepness.max() / 50)
    at = at[:: len(at) // _SAMPLES + 1]
    if len(at) < 8:
        return motion, 0
    y, x = np.divmod(at, one.shape[1])
    dx, dy, wanted, points = dx[y, x], dy[y, x], one[y, x], np.stack([x, y, np.ones(len(at))])
    # The last two columns take up a change of brightness and contrast.
    slopes = np.stack([dx * x + dy * y, dy * x - dx * y, dx, dy, wanted, points[2]], axis=1)
    solver = np.linalg.pinv(slopes.T @ slopes)[:4] @ slopes.T
    for _ in range(_STEPS):
        u, v = (motion[:2] @ points).astype(np.float32)[:, None]
        found = cv2.remap(other, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
        a, b, right, down = solver @ (found - wanted)
        motion = motion @ np.linalg.inv([[1 + a, -b, right], [b, 1 + a, down], [0, 0, 1]])
    wanted, found = wanted - wanted.mean(), found - found.mean()
    return motion, float(wanted @ found / (np.linalg.norm(wanted) * np.linalg.norm(found) + 1e-6))


def _scale(motion: Motion) -> float:
    return float(np.sqrt(abs(np.linalg.det(motion))))


def _warped(grey: Grey, motion: Motion, shape: tuple[int, ...]) -> tuple[Grey, Grey]:
    """`grey` as seen from a picture of this shape, and 1 where both frames have pixels."""
    size, flags = (shape[1], shape[0]), cv2.WARP_INVERSE_MAP
    laid = cv2.warpAffine(
        grey, motion[:2], size, flags=flags | cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    covered = cv2.warpAffine(np.ones(grey.shape, np.uint8), motion[:2], size, flags=flags)
    rim = np.ones((2 * _RIM + 1,) * 2, np.uint8)
    inside = cv2.erode(covered, rim, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return np.asarray(laid, np.float32), inside.astype(np.float32)


def _inner_area(grey: Grey) -> int:
    return max(1, grey.shape[0] - 2 * _RIM) * max(1, grey.shape[1] - 2 * _RIM)


def _detail(grey: Grey, inside: Grey) -> Grey:
    """Band-passed, with no regard to anything outside."""
    fine = cv2.GaussianBlur(grey, (5, 5), _FINE) * inside
    window = (_WINDOW, _WINDOW)
    return np.asarray((fine - cv2.blur(fine, window) / (cv2.blur(inside, window) + 1e-6)) * inside)
