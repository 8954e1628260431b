"""An array that grows at the end while readers keep unchanging views of it."""

import numpy as np
from numpy.typing import NDArray


class Growing[Item: np.generic]:
    def __init__(self, dtype: type[Item], blank: int) -> None:
        self._buffer: NDArray[Item] = np.empty(0, dtype)
        self._blank = blank
        self.view: NDArray[Item] = self._buffer

    def put(self, positions: NDArray[np.int64], values: NDArray[np.generic] | int) -> None:
        """Set values, growing to fit. Copies only to grow, or to change what a view shows."""
        if not len(positions):
            return
        size = max(len(self.view), int(positions.max()) + 1)
        if size > len(self._buffer) or positions.min() < len(self.view):
            self._buffer = np.full(size + size // 2, self._blank, self._buffer.dtype)
            self._buffer[: len(self.view)] = self.view
        self._buffer[positions] = values
        self.view = self._buffer[:size]

    def append(self, values: NDArray[np.generic]) -> None:
        self.put(np.arange(len(values)) + len(self.view), values)
