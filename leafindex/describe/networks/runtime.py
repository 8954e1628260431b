"""Choose a device, and hand out one loaded copy of each network."""

import os
import shutil
import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.networks.spec import NetworkSpec
from leafindex.errors import UsageError
from leafindex.images.patches import PatchPlan
from leafindex.images.tiles import Tiles

_DEVICES = ("auto", "cpu", "cpu-float", "cuda")


class Network(Protocol):
    def embed(self, tiles: Tiles) -> NDArray[np.float32]:
        """One image's class token (features,)."""

    def compare_pairs(self, plan: PatchPlan) -> NDArray[np.float32]:
        """Consecutive patches of the plan, as pairs, to (pairs, 2, channels)."""


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass
class Runtime:
    """`cpu` is int8 in ONNX Runtime; `cpu-float` is float32 and `cuda` half precision, in torch."""

    requested: str = field(default_factory=lambda: os.environ.get("LEAFINDEX_DEVICE") or "auto")
    threads: int = field(default_factory=available_cores)

    def __post_init__(self) -> None:
        if self.requested not in _DEVICES:
            raise UsageError(f"unknown device {self.requested!r}: use one of {', '.join(_DEVICES)}")
        self._networks: dict[NetworkSpec, Network] = {}
        self._loading = threading.Lock()

    @cached_property
    def device(self) -> str:
        if self.requested != "auto":
            return self.requested
        if not shutil.which("nvidia-smi"):  # spares machines with no driver the import of torch
            return "cpu"
        import torch

        return "cuda" if torch.cuda.is_available() else "cpu"

    def network(self, spec: NetworkSpec) -> Network:
        if spec not in self._networks:
            with self._loading:
                if spec not in self._networks:
                    self._networks[spec] = self._load(spec)
        return self._networks[spec]

    def _load(self, spec: NetworkSpec) -> Network:
        if self.device == "cpu":
            from leafindex.describe.networks.onnx_network import OnnxNetwork

            return OnnxNetwork(spec, self.threads)
        from leafindex.describe.networks.torch_network import TorchNetwork

        return TorchNetwork(spec, "cuda" if self.device == "cuda" else "cpu")
