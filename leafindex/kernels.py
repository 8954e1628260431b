"""How numba kernels are compiled: cached on disk, serial, and releasing the GIL."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    jit = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast("Callable[_Arguments, _Result]", jit(function))


def _popcount(_typing_context: Any, _word: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), emit


popcount: Callable[[Any], int] = intrinsic(_popcount)
"""Set bits of a uint64. Only callable inside a kernel."""


@kernel
def multiply(rows: NDArray[np.float32], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    """`rows @ matrix` on one thread. BLAS would leave its own threads spinning against the networks'."""
    product = np.zeros((len(rows), matrix.shape[1]), np.float32)
    whole = len(matrix) - len(matrix) % 4
    for i in range(len(rows)):
        out, row = product[i], rows[i]
        for k in range(0, whole, 4):
            a, b, c, d = row[k], row[k + 1], row[k + 2], row[k + 3]
            e, f, g, h = matrix[k], matrix[k + 1], matrix[k + 2], matrix[k + 3]
            for j in range(len(out)):
                out[j] += a * e[j] + b * f[j] + c * g[j] + d * h[j]
        for k in range(whole, len(matrix)):
            out += row[k] * matrix[k]
    return product
