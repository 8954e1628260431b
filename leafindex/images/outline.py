"""Find the leaf: model the backdrop, take what differs from it, and keep the most leaf-like part."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.images.backdrop import Backdrop, inside_bars
from leafindex.images.decode import Pixels
from leafindex.images.geometry import resize_long_side

_SEARCH_SIDE = 256  # the leaf is chosen at this size, then traced at full size
_LEAST_AREA = 0.001  # of the picture
_MOST_PIECES = 24
_STEP = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Outline:
    contour: NDArray[np.float32]
    """(n, 2) neighbouring pixels of the outer boundary, clockwise on screen."""
    trust: float
    """0 to 1: how cleanly this boundary parts one object from a plain backdrop."""


def find_outline(pixels: Pixels, least_trust: float = 0) -> Outline | None:
    """The boundary of the picture's main leaf; None when nothing stands out well enough."""
    small = resize_long_side(pixels, _SEARCH_SIDE)
    outline = _outline_against(Backdrop.fit(small), pixels, small, least_trust)
    # A rectangle may be the whole photograph, framed by bars that were taken for the backdrop.
    if outline and not _is_rectangle(outline.contour, max(pixels.shape)):
        return outline
    rows, columns = inside_bars(pixels)
    if (inner := pixels[rows, columns]).shape != pixels.shape:
        small = resize_long_side(inner, _SEARCH_SIDE)
        outline = _outline_against(Backdrop.fit(small), inner, small, least_trust)
    for backdrop in [] if outline else Backdrop.fit_bare(small):
        outline = outline or _outline_against(backdrop, inner, small, least_trust)
    corner = np.array([columns.start, rows.start], np.float32)
    return outline and Outline(outline.contour + corner, outline.trust)


def otsu_outline(pixels: Pixels) -> Outline | None:
    """The largest dark region under Otsu's threshold (Goëau et al. 2011, section 3.2)."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    _, dark = cv2.threshold(grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    contour = _largest_contour(np.asarray(dark, np.uint8))
    return None if contour is None else Outline(contour, 1.0)


def _outline_against(
    backdrop: Backdrop, pixels: Pixels, small: Pixels, least_trust: float
) -> Outline | None:
    contrast = backdrop.contrast(small)
    leaf = _choose_leaf(small, contrast)
    if leaf is None or (trust := _trust(backdrop, contrast, leaf)) < least_trust:
        return None
    contour = _trace(pixels, backdrop, contrast, leaf)
    return None if contour is None else Outline(contour, trust)


def _choose_leaf(small: Pixels, contrast: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
    """A 0/1 mask of the region that is most likely the leaf."""
    otsu, _ = cv2.threshold(contrast, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    # A black ruler drags Otsu's threshold above a pale leaf, hence the ceiling.
    foreground = _foreground(contrast, float(np.clip(0.8 * otsu, 14, 40)), stalk_width=5)
    # Leaflets whose stalk is invisible still belong together, so small gaps do not part regions.
    _, regions, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(foreground, _STEP))
    areas = stats[1:, cv2.CC_STAT_AREA]
    largest = [i + 1 for i in np.argsort(-areas)[:8] if areas[i] >= _LEAST_AREA * contrast.size]
    masks: list[NDArray[np.uint8]] = [foreground * (regions == region) for region in largest]
    if len(masks) < 2:
        return masks[0] if masks else None
    lab = np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2LAB), np.uint8)
    leaf, *others = sorted(masks, key=lambda mask: _leafiness(lab, mask, foreground), reverse=True)
    return _with_leaflets(lab, contrast, leaf, others)


def _with_leaflets(
    lab: NDArray[np.uint8],
    contrast: NDArray[np.uint8],
    leaf: NDArray[np.uint8],
    others: list[NDArray[np.uint8]],
) -> NDArray[np.uint8]:
    """The leaf, and those other regions of its colour to which the trace of a stalk leads."""
    colour, area = np.array(cv2.mean(lab, leaf)[:3]), cv2.countNonZero(leaf)
    alike = [
        mask
        for mask in others
        if cv2.countNonZero(mask) > area / 25
        and np.linalg.norm((cv2.mean(lab, mask)[:3] - colour) * (0.3, 1, 1)) < 12
    ]
    if not alike or np.median(contrast[leaf == 0]) > 6:  # in clutter, everything is linked
        return leaf
    stalks = _foreground(contrast, 14, stalk_width=7, faintest=2)
    _, regions = cv2.connectedComponents(cv2.dilate(stalks, _STEP, iterations=2))
    region = np.median(regions[leaf > 0])
    return sum((mask for mask in alike if np.median(regions[mask > 0]) == region), leaf)


def _foreground(
    contrast: NDArray[np.uint8], level: float, stalk_width: int, faintest: float = 8
) -> NDArray[np.uint8]:
    """A 0/1 mask of what is above `level`, plus the faint thin lines that hold leaflets together."""
    lines = cv2.morphologyEx(contrast, cv2.MORPH_TOPHAT, np.ones((stalk_width,) * 2, np.uint8))
    grain = lines[::3, ::3][contrast[::3, ::3] <= level]
    line_level = max(faintest, 4 * float(np.percentile(grain, 75))) if grain.size else level
    return ((contrast > level) | (lines > line_level)).astype(np.uint8)


def _leafiness(
    lab: NDArray[np.uint8], mask: NDArray[np.uint8], foreground: NDArray[np.uint8]
) -> float:
    """Larger for big, central, evenly tinted regions; rulers, charts and labels are none of these."""
    points = cv2.findNonZero(mask).reshape(-1, 2)
    hull = cv2.convexHull(points)
    _, (length, breadth), _ = box = cv2.minAreaRect(hull)
    # A straight needle fills its box too.
    boxiness = len(points) / ((length + 1) * (breadth + 1)) if min(length, breadth) > 5 else 0
    on_frame = _share_on_frame(mask)
    off_centre = np.abs(points.mean(axis=0) / mask.shape[::-1] - 0.5).max()
    mean, spread = (values.ravel() for values in cv2.meanStdDev(lab, mask=mask))
    if spread[0] > 70:  # black on white: a QR code, whose corner squares are regions of their own
        boxed = cv2.fillConvexPoly(mask.copy(), cv2.boxPoints(box).round().astype(np.int32), (1,))
        hull = cv2.convexHull(cv2.findNonZero(cv2.bitwise_and(boxed, foreground)))
    # Foliage that fills the picture has the picture's corners, and must not lose to a gap in it.
    card = on_frame < 0.2 and _is_rectangle(hull, _SEARCH_SIDE)
    # Green, yellow, brown and red all lie on the yellow side of grey.
    tint = np.interp(mean[2] - 128, (0, 10), (0.3, 1))
    evenness = np.interp(np.hypot(spread[1], spread[2]), (14, 28), (1, 0.15))
    return float(
        np.sqrt(len(points))
        * tint
        * evenness
        * (0.04 if card else np.interp(boxiness, (0.8, 0.9), (1, 0.15)))
        * np.interp(off_centre, (0.25, 0.45), (1, 0.2))
        * np.interp(on_frame, (0.02, 0.2), (1, 0.2))
    )


def _is_rectangle(points: cv2.typing.MatLike, picture_side: int) -> bool:
    """Whether the points have four square corners, as a card or a QR code has, holes and all."""
    hull = cv2.convexHull(points)
    _, (length, breadth), _ = cv2.minAreaRect(hull)
    broad = min(length, breadth) > 0.05 * picture_side
    return broad and cv2.contourArea(hull) > 0.95 * length * breadth


def _trace(
    pixels: Pixels, backdrop: Backdrop, contrast: NDArray[np.uint8], leaf: NDArray[np.uint8]
) -> NDArray[np.float32] | None:
    """Follow the chosen region's boundary at full size, where teeth and stalks are resolved."""
    height, width = pixels.shape[:2]
    near = cv2.dilate(leaf, _STEP, iterations=8)
    x, y, w, h = np.array(cv2.boundingRect(near)) * width / leaf.shape[1]
    left, top = int(x), int(y)
    right, bottom = min(width, int(x + w) + 1), min(height, int(y + h) + 1)
    window = backdrop.contrast(pixels, (left, top, right, bottom))
    # Below half the leaf's own contrast, so pale stalks stay attached; above most shadows.
    level = float(np.clip(0.4 * np.median(contrast[leaf > 0]), 12, 48))
    seed = cv2.resize(leaf, (width, height), interpolation=cv2.INTER_NEAREST)[
        top:bottom, left:right
    ]
    mask = _foreground(window, level, stalk_width=9)
    pieces, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    pieces = sorted(pieces, key=cv2.contourArea, reverse=True)[:_MOST_PIECES]
    pieces = [piece for piece in pieces if seed[tuple(piece[:, 0, ::-1].T)].mean() > 0.2]
    pieces = [
        piece for piece in pieces if cv2.contourArea(piece) >= cv2.contourArea(pieces[0]) / 50
    ]
    contour = _largest_contour(_join(pieces, mask.shape)) if pieces else None
    return None if contour is None else contour + np.array([left, top], np.float32)


def _join(pieces: list[cv2.typing.MatLike], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Fill the pieces into one mask, bridging the narrowest gaps between them."""
    mask = np.zeros(shape, np.uint8)
    cv2.drawContours(mask, pieces, -1, (1,), cv2.FILLED)
    joined, *loose = (piece[:: 1 + len(piece) // 200, 0] for piece in pieces)
    while loose:
        gaps = [np.abs(joined[:, None] - piece[None]).sum(axis=2) for piece in loose]
        nearest = int(np.argmin([gap.min() for gap in gaps]))
        piece = loose.pop(nearest)
        start, end = divmod(int(gaps[nearest].argmin()), len(piece))
        cv2.line(mask, joined[start].tolist(), piece[end].tolist(), (1,), 2)
        joined = np.concatenate([joined, piece[::2]])
    return mask


def _largest_contour(mask: NDArray[np.uint8]) -> NDArray[np.float32] | None:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return None
    contour = max(contours, key=cv2.contourArea)
    if cv2.contourArea(contour) < 32:
        return None
    # OpenCV walks outer boundaries anticlockwise on screen.
    return np.ascontiguousarray(contour[::-1, 0], np.float32)


def _trust(backdrop: Backdrop, contrast: NDArray[np.uint8], leaf: NDArray[np.uint8]) -> float:
    halo = cv2.dilate(leaf, _STEP, iterations=2)
    ring = contrast[cv2.dilate(halo, _STEP, iterations=8) > halo]
    if ring.size < 20:
        return 0.0
    inside = float(np.median(contrast[leaf > 0]))
    clutter = float(np.percentile(ring, 75)) / inside
    # A leaf may touch the frame of a tight scan; before a busy or dark backdrop that is a branch.
    on_paper = clutter < 0.1 and backdrop.colours[..., 0].mean() > 100
    frame_allowance = 0.3 if on_paper else 0.04
    return float(
        np.interp(clutter, (0.12, 0.32), (1, 0))
        * np.interp(inside, (20, 45), (0, 1))  # too faint to tell from a stain
        * np.interp(_share_on_frame(leaf) / frame_allowance, (0.5, 1.5), (1, 0))
    )


def _share_on_frame(mask: NDArray[np.uint8]) -> float:
    """The share of the picture's border that the region lies on."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())
