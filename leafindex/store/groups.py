"""Join groups of images that share a member."""

import numpy as np
from numpy.typing import NDArray


def joined(first: NDArray[np.int32], second: NDArray[np.int32]) -> NDArray[np.int32]:
    """One code for the images that a chain of equal codes, of either sort, connects. 0 is no group."""
    rows = np.flatnonzero(second)
    if not len(rows):
        return first
    theirs = second[rows] + first.max()
    codes = first.copy()
    codes[rows] = mine = np.where(first[rows] > 0, first[rows], theirs)
    root = np.arange(theirs.max() + 1, dtype=np.int32)
    while (root[mine] != root[theirs]).any():
        ends = root[mine], root[theirs]
        np.minimum.at(root, np.maximum(*ends), np.minimum(*ends))
        while (root[root] != root).any():
            root = root[root]
    return root[codes]
