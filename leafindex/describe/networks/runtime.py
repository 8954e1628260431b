"""Hand out one loaded copy of each network, on one device."""

import os
import threading
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.networks.cores import available_cores
from leafindex.describe.networks.devices import DEVICES, choose_device
from leafindex.describe.networks.spec import NetworkSpec
from leafindex.errors import UsageError
from leafindex.images.patches import PatchPlan
from leafindex.images.tiles import Tiles

_CHOOSING = threading.Lock()  # or each thread of an ingest would probe the GPU, and log it


class Network(Protocol):
    def embed(self, tiles: Tiles) -> NDArray[np.float32]:
        """One image's class token (features,)."""

    def compare_pairs(self, plan: PatchPlan) -> NDArray[np.float32]:
        """Consecutive patches of the plan, as pairs, to (pairs, 2, channels)."""


@dataclass
class Runtime:
    """`cpu` is int8 in ONNX Runtime; `cpu-float` is float32 and `cuda` half precision, in torch."""

    requested: str = field(default_factory=lambda: os.environ.get("LEAFINDEX_DEVICE") or "auto")
    threads: int = field(default_factory=available_cores)
    holds_gpu: bool = False
    """A GPU was reserved for this process, so `auto` must use it or fail."""

    def __post_init__(self) -> None:
        if self.requested not in DEVICES:
            raise UsageError(f"unknown device {self.requested!r}: use one of {', '.join(DEVICES)}")
        self._networks: dict[NetworkSpec, Network] = {}
        self._loading = threading.Lock()

    @property
    def device(self) -> str:
        with _CHOOSING:
            return choose_device(self.requested, self.holds_gpu)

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
