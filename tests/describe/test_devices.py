"""There may be no GPU here, so torch's answers about one are stood in for."""

import ctypes.util
import logging
import os
import subprocess
import sys

import pytest
import torch

from leafindex.describe.networks import cores, devices
from leafindex.describe.networks.runtime import Runtime
from leafindex.errors import ModelError


@pytest.fixture
def driver(monkeypatch, caplog):
    """A driver library that loads, a PATH with no nvidia-smi, and a card that torch calls available."""
    monkeypatch.setattr(devices, "_DRIVER", ctypes.util.find_library("c"))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla P100")
    caplog.set_level(logging.INFO, "leafindex")
    devices.choose_device.cache_clear()
    yield
    devices.choose_device.cache_clear()


def test_auto_takes_a_working_gpu_and_says_so_once(driver, monkeypatch, caplog):
    monkeypatch.setattr(torch, "ones", lambda shape, **_: torch.zeros(shape))
    assert Runtime("auto").device == Runtime("auto", threads=1).device == "cuda"
    assert caplog.messages == ["Device: cuda (Tesla P100)."]


def test_a_card_with_no_kernels_is_passed_over_unless_it_is_needed(driver, monkeypatch, caplog):
    def fail(*_, **__):
        raise torch.AcceleratorError("CUDA error: no kernel image is available\nFor debugging")

    monkeypatch.setattr(torch, "ones", fail)
    assert Runtime("auto").device == "cpu"
    warning, chosen = caplog.messages
    assert ("Tesla P100" in warning, "no kernel image" in warning) == (True, True)
    assert chosen == "Device: cpu."
    for runtime in (Runtime("cuda"), Runtime("auto", holds_gpu=True)):
        with pytest.raises(ModelError, match=r"Tesla P100.*no kernel image.*LEAFINDEX_DEVICE=cpu"):
            _ = runtime.device
    assert Runtime("cpu", holds_gpu=True).device == "cpu"


def test_with_no_driver_torch_is_not_imported():
    script = (
        "import sys; from leafindex.describe.networks import devices; devices._DRIVER = 'absent';"
        "assert devices.choose_device('auto', False) == 'cpu' and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "400000 100000"}, 4),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "9000000 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "250000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_the_containers_quota(files, threads, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(cores, "_visible_cores", lambda: 64)
    monkeypatch.setattr(os, "environ", {})
    cores.limit_thread_pools()
    assert Runtime("cpu").threads == threads
    assert os.environ == ({"OMP_NUM_THREADS": str(threads)} if threads < 64 else {})
