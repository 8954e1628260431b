"""How many extractors a cluster has room for, and what each one gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from leafindex.errors import UsageError

_MOST_THREADS = 8


@dataclass(frozen=True)
class PoolShape:
    actors: int
    gpus_each: float
    threads_each: int

    @classmethod
    def fitting(
        cls, nodes: Sequence[Mapping[str, float]], workers: int | None, gpu_share: float
    ) -> Self:
        """From each node's resources: Ray waits for ever for an actor that fits on no single node."""
        if not 0 < gpu_share <= 1:
            raise UsageError("a GPU share is above 0 and at most 1")
        cores = [int(node.get("CPU", 0)) for node in nodes]
        gpus = [int(node.get("GPU", 0)) for node in nodes]
        shares = [count * int(1 / gpu_share + 1e-9) for count in gpus] if any(gpus) else cores
        most = sum(map(min, cores, shares, strict=True))
        if most < 1 or (workers is not None and not 1 <= workers <= most):
            raise UsageError(
                f"the Ray cluster has room for {most} extractors ({sum(cores)} CPUs, {sum(gpus)} GPUs)"
            )
        actors = workers or most
        if not any(gpus):
            return cls(actors, 0, 1)
        for threads in range(_MOST_THREADS, 1, -1):
            fed = (max(0, count - 1) // threads for count in cores)  # each node keeps a core free
            if sum(map(min, fed, shares, strict=True)) >= actors:
                return cls(actors, gpu_share, threads)
        return cls(actors, gpu_share, 1)
