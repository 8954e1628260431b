"""Export a network to int8 ONNX. Runs as its own process, so that callers never hold torch."""

import json
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from leafindex.blobs.folder import write_synced
from leafindex.describe.networks.modules import build
from leafindex.describe.networks.spec import NetworkSpec
from leafindex.images.tiles import middle_tiles

_OUTLIER_RATIO = 150  # peak to root mean square; ordinary layers stay under 80


def export(spec: NetworkSpec, target: Path, *, reduce_range: bool) -> None:
    module = build(spec)
    random = np.random.default_rng(0)
    if spec.is_vgg:
        inputs = {"pixels": random.integers(0, 256, (2, 2, spec.height, spec.width, 3), np.uint8)}
    else:
        tiles = middle_tiles(random.integers(0, 256, (224, 224, 3), np.uint8), 16)
        inputs = {name: array[None] for name, array in tiles._asdict().items()}
    example = tuple(map(torch.from_numpy, inputs.values()))
    program = torch.onnx.export(
        module,
        example,
        input_names=list(inputs),
        dynamic_shapes=[{0 if spec.is_vgg else 1: torch.export.Dim.DYNAMIC} for _ in example],
        opset_version=None if spec.is_vgg else 23,  # the first with Attention as one operator
        verbose=False,
    )
    assert program is not None
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        floats, integers = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        program.save(floats, external_data=False)
        del program
        graph = onnx.load(floats).graph
        options: dict[str, Any] = {"per_channel": True, "reduce_range": reduce_range}
        if spec.is_vgg:
            quantization.quantize_static(
                floats,
                integers,
                _OneBatch(inputs),
                op_types_to_quantize=["Conv", "Relu", "MaxPool"],
                activation_type=quantization.QuantType.QUInt8,
                extra_options={"TensorQuantOverrides": _shipped_ranges(graph)},
                **options,
            )
        else:
            quantization.quantize_dynamic(
                floats,
                integers,
                op_types_to_quantize=["MatMul"],
                nodes_to_exclude=_float_layers(module, example, graph),
                **options,
            )
        write_synced(integers, integers.read_bytes())  # or a power cut could publish half of it
        integers.replace(target)


class _OneBatch(quantization.CalibrationDataReader):  # type: ignore[misc]
    """The quantiser insists on data, although every range it finds is overridden."""

    def __init__(self, inputs: dict[str, Any]) -> None:
        self._batches = iter([inputs])

    def get_next(self) -> dict[str, Any] | None:
        return next(self._batches, None)


def _shipped_ranges(graph: onnx.GraphProto) -> dict[str, list[dict[str, np.float32]]]:
    """Activation ranges measured on real leaves, so that every machine quantises alike."""
    shipped = json.loads(files("leafindex.describe").joinpath("data/vgg16_ranges.json").read_text())
    first = next(node for node in graph.node if node.op_type == "Conv")
    ranges = {first.input[0]: (-shipped["input"], shipped["input"])}
    relus = [node for node in graph.node if node.op_type == "Relu"]
    for node, ceiling in zip(relus, shipped["relu"], strict=False):
        ranges[node.input[0]] = ranges[node.output[0]] = (0, ceiling)
    return {
        name: [{"rmin": np.float32(low), "rmax": np.float32(high)}]
        for name, (low, high) in ranges.items()
    }


def _float_layers(
    module: torch.nn.Module, example: tuple[torch.Tensor, ...], graph: onnx.GraphProto
) -> list[str]:
    """The first layer, and those fed a few huge activations that would round the rest to 0."""
    ratios: list[float] = []
    for layer in module.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(
                lambda _, fed: ratios.append(
                    float(fed[0].abs().max() / fed[0].square().mean() ** 0.5)
                )
            )
    module(*example)
    weights = {initializer.name for initializer in graph.initializer}
    linear = [
        node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights
    ]
    return [
        linear[0],
        *(name for name, ratio in zip(linear, ratios, strict=True) if ratio > _OUTLIER_RATIO),
    ]


if __name__ == "__main__":
    export(
        NetworkSpec.model_validate_json(sys.argv[1]),
        Path(sys.argv[2]),
        reduce_range=sys.argv[3] == "reduced",
    )
