"""Pretrained networks: defined once in torch, run there on a GPU and as int8 ONNX on a CPU."""
