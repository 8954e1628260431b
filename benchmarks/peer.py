"""The usual way: DINOv2's class token in torch, a flat FAISS index, and a vote of 10 neighbours.

python -m benchmarks.peer VECTORS.npz IMAGE      identify one image from a cold process
"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import faiss
import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

_EMULATES_BFLOAT16 = torch.backends.cpu.get_cpu_capability() == "AVX2"
DTYPES = [torch.float32] if _EMULATES_BFLOAT16 else [torch.float32, torch.bfloat16]

_PREPARE = transforms.Compose(
    [
        transforms.Resize(256, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
)


def _load(path: str | Path) -> torch.Tensor:
    return _PREPARE(Image.open(path).convert("RGB"))


def _load_batch(paths: Sequence[Path]) -> torch.Tensor:
    return torch.stack([_load(path) for path in paths])


class Peer:
    def __init__(self, size: str = "small", dtype: torch.dtype = torch.float32) -> None:
        model = timm.create_model(
            f"vit_{size}_patch14_dinov2.lvd142m", pretrained=True, img_size=224
        )
        self._model, self._dtype = model.eval().to(dtype), dtype
        self._index, self._labels = faiss.IndexFlatIP(model.num_features), []

    @torch.inference_mode()
    def _embed(self, batch: torch.Tensor) -> np.ndarray:
        return torch.nn.functional.normalize(self._model(batch.to(self._dtype)).float()).numpy()

    def embed_files(self, paths: Sequence[Path], workers: int = 1) -> np.ndarray:
        batches = torch.utils.data.DataLoader(
            paths, batch_size=8, num_workers=workers, collate_fn=_load_batch
        )
        return np.concatenate([self._embed(batch) for batch in batches])

    def add(self, vectors: np.ndarray, labels: Sequence[str]) -> None:
        self._index.add(vectors)
        self._labels += list(labels)

    def vote(self, vector: np.ndarray) -> str:
        nearest = self._index.search(vector[None], 10)[1][0]
        return Counter(self._labels[at] for at in nearest).most_common(1)[0][0]

    def identify(self, path: str | Path) -> str:
        return self.vote(self._embed(_load(path)[None])[0])


if __name__ == "__main__":
    peer, saved = Peer(), np.load(sys.argv[1])
    peer.add(saved["vectors"], saved["labels"])
    print(peer.identify(sys.argv[2]))
