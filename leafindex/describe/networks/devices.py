"""Choose the device that the networks run on, and say which it is."""

import ctypes
import logging
import sys
from functools import cache

from leafindex.errors import ModelError

DEVICES = ("auto", "cpu", "cpu-float", "cuda")
_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

_log = logging.getLogger(__name__)


@cache
def choose_device(requested: str, holds_gpu: bool) -> str:
    """`auto` falls back to the CPU, except in a process for which a GPU was reserved."""
    needs_gpu = requested == "cuda" or (requested == "auto" and holds_gpu)
    if needs_gpu or (requested == "auto" and _has_driver()):
        try:
            _log.info("Device: cuda (%s).", _working_gpu())
            return "cuda"
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            advice = "LEAFINDEX_DEVICE=cpu does without it"
            if needs_gpu:
                wanted = "this process holds a GPU" if holds_gpu else "the device is set to cuda"
                raise ModelError(
                    f"{wanted}, but torch cannot use it: {cause}. {advice}."
                ) from error
            _log.warning("torch cannot use a GPU here: %s. %s.", cause, advice)
    device = "cpu" if requested == "auto" else requested
    _log.info("Device: %s.", device)
    return device


def _has_driver() -> bool:
    """torch reaches a GPU only through this library. Without it, torch's import would be wasted."""
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


def _working_gpu() -> str:
    """Its name. torch calls a card available even when it has no kernels for it, so run some."""
    import torch

    if not torch.cuda.is_available():
        if torch.version.cuda is None:
            raise RuntimeError("this is a CPU-only build of torch")
        raise RuntimeError(f"it finds no GPU with a driver for CUDA {torch.version.cuda}")
    name = torch.cuda.get_device_name()
    try:
        ones = torch.ones((8, 8), dtype=torch.half, device="cuda")
        (ones @ ones).sum().item()
    except RuntimeError as error:
        raise RuntimeError(f"{name} fails under torch {torch.__version__} with {error}") from error
    return name
