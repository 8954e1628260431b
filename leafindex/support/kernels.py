"""How numba kernels are compiled: cached on disk, serial, and releasing the GIL."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_ROWS_PER_BLOCK = 16  # their products stay in the first cache while the matrix streams past


def kernel[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    jit = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Callable[Arguments, Result], jit(function))


def _popcount(_typing_context: Any, _word: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), emit


popcount: Callable[[Any], int] = intrinsic(_popcount)
"""Set bits of a uint64. Only callable inside a kernel."""


@kernel
def multiply(rows: NDArray[np.float32], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    """`rows @ matrix`, where no row's result depends on the others, to the last bit.

    BLAS rounds differently for different batches, and leaves threads spinning against the networks'.
    """
    product = np.zeros((len(rows), matrix.shape[1]), np.float32)
    whole = len(matrix) - len(matrix) % 4
    for first in range(0, len(rows), _ROWS_PER_BLOCK):
        block = range(first, min(first + _ROWS_PER_BLOCK, len(rows)))
        for k in range(0, whole, 4):
            e, f, g, h = matrix[k], matrix[k + 1], matrix[k + 2], matrix[k + 3]
            for i in block:
                out, a, b, c, d = (
                    product[i],
                    rows[i, k],
                    rows[i, k + 1],
                    rows[i, k + 2],
                    rows[i, k + 3],
                )
                for j in range(len(out)):
                    out[j] += a * e[j] + b * f[j] + c * g[j] + d * h[j]
        for k in range(whole, len(matrix)):
            for i in block:
                product[i] += rows[i, k] * matrix[k]
    return product
