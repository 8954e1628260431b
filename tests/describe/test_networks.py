import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.describe.extractor import Tools
from leafindex.describe.networks.runtime import Runtime
from leafindex.describe.networks.weights import weights_file
from leafindex.describe.profile import load_profile
from leafindex.describe.sdepr import Sdepr
from leafindex.images.decode import decode
from leafindex.images.geometry import resize
from leafindex.images.picture import Picture
from leafindex.images.tiles import Tiles, leaf_tiles, middle_tiles
from tests.helpers import LABELS, leaf_bytes, real_leaves, run_cli

NETWORKED = [channel for channel in load_profile("standard").channels if channel.networks()]
SMALL = NETWORKED[0].networks()[0]


@pytest.fixture(scope="module")
def runtimes():
    return Runtime("cpu"), Runtime("cpu-float")


@pytest.fixture(scope="module", params=["drawn", "real"])
def pictures(request):
    if request.param == "drawn":
        return [Picture(draw_leaf(label, seed)) for label in LABELS[:3] for seed in (0, 1)]
    paths = sorted(real_leaves("rulers").glob("*/*.jpg"))[:30:5]
    return [Picture(decode(path.read_bytes(), path.name)) for path in paths]


@pytest.mark.parametrize("channel", NETWORKED, ids=lambda channel: channel.spaces()[0].key)
def test_int8_descriptors_rank_as_float_ones_do(channel, pictures, runtimes):
    if isinstance(channel, Sdepr):
        channel = Sdepr(points=4)  # the same network on a quarter of the patches
    quick, exact = (
        [channel.describe(one, Tools(runtime, None)) for one in pictures] for runtime in runtimes
    )
    for space in channel.spaces():
        ints, floats = (np.array([one[space.key] for one in found]) for found in (quick, exact))
        metric = "cosine" if space.metric == "cosine" else "cityblock"
        assert np.diag(cdist(ints, floats, "cosine")).max() < 0.05
        # An index built on one device answers on the other.
        assert cdist(ints, floats, metric).argmin(axis=1).tolist() == list(range(len(pictures)))
        pairs = np.triu_indices(len(pictures), 1)
        assert (
            spearmanr(cdist(ints, ints, metric)[pairs], cdist(floats, floats, metric)[pairs])[0]
            > 0.9
        )


def test_a_descriptor_depends_on_neither_its_batch_nor_the_threads(runtimes):
    images = [leaf_tiles(Picture(draw_leaf(label, 0)).leaf, 64) for label in LABELS[:3]]
    alone = Runtime("cpu", threads=1).network(SMALL).embed(images[1])
    np.testing.assert_array_equal(runtimes[0].network(SMALL).embed(images[1]), alone)
    in_torch = runtimes[1].network(SMALL)
    np.testing.assert_allclose(in_torch._embed(images)[1], in_torch.embed(images[1]), atol=1e-3)


def test_on_a_whole_grid_of_tiles_the_token_is_timms(runtimes):
    import timm
    import torch

    pixels = resize(draw_leaf("Drawn oak", 0), 518, 518)
    source = {"file": str(weights_file(SMALL.model))}
    model = timm.create_model(SMALL.model, pretrained=True, pretrained_cfg_overlay=source).eval()
    normal = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        expected = model(torch.tensor(normal).float().permute(2, 0, 1)[None])[0].numpy()
    shuffled = np.random.default_rng(0).permutation(37 * 37)
    tiles = Tiles(*(array[shuffled] for array in middle_tiles(pixels, 37)))
    np.testing.assert_allclose(runtimes[1].network(SMALL).embed(tiles), expected, atol=2e-3)


@pytest.mark.parametrize("label", LABELS)
def test_tiles_hold_the_whole_leaf_at_a_finer_grid_than_a_square_of_as_many(label):
    leaf = Picture(draw_leaf(label, 0)).leaf
    tiles = leaf_tiles(leaf, 256)
    grid = round(1 / np.diff(np.unique(tiles.places)).min())
    assert len(np.unique(tiles.places, axis=0)) == 256
    assert grid > 16
    scale = 14 * grid / int(1.03 * max(leaf.pixels.shape))
    ink, kept = (255 - leaf.pixels).sum() * scale**2, (255 - tiles.pixels).sum()
    assert kept == pytest.approx(ink, rel=0.005)


def test_patches_cut_by_torch_are_those_cut_by_opencv():
    from leafindex.describe.networks.torch_network import cut_on_device

    plan = Sdepr().patches(Picture(draw_leaf("Drawn oak", 0)).leaf)
    assert np.abs(cut_on_device(plan, "cpu").numpy().astype(int) - plan.cut()).mean() < 0.1


def test_pairs_are_pooled_as_equation_3_says(runtimes):
    import timm
    import torch

    channel = Sdepr(points=2, scales=1, layers=("pool1", "pool3"))
    plan, spec = channel.patches(Picture(draw_leaf("Drawn oak", 0)).leaf), channel.networks()[0]
    source = {"file": str(weights_file(spec.model))}
    features = timm.create_model(
        spec.model, pretrained=True, pretrained_cfg_overlay=source
    ).features
    patches = plan.cut() / 255
    patches = (patches - patches.mean(axis=(1, 2), keepdims=True)) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        maps = features[:17](torch.tensor(patches).float().permute(0, 3, 1, 2)).numpy()
    expected = np.square(maps[0::2] - maps[1::2, ..., ::-1]).mean(axis=(2, 3))
    np.testing.assert_allclose(
        runtimes[1].network(spec).compare_pairs(plan)[:, 0, 64:], expected, 2e-2, 1e-2
    )


def test_a_query_never_imports_torch_and_needs_no_network(standard_folder, leaves):
    script = (
        "import socket, sys, leafindex; socket.socket.connect = None;"
        "leafindex.open(sys.argv[1], device='cpu').search(sys.argv[2]);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, standard_folder, leaves / "Drawn oak/0.jpg"], check=True
    )


def test_weights_come_from_a_named_folder_and_other_weights_are_refused(tmp_path, monkeypatch):
    folder = tmp_path / "models" / SMALL.model
    folder.mkdir(parents=True)
    (folder / "model.safetensors").write_bytes(weights_file(SMALL.model).read_bytes())
    monkeypatch.setenv("LEAFINDEX_MODELS", str(folder.parent))
    with leafindex.open(tmp_path / "index", create=True, profile="fast", device="cpu") as index:
        index.add(leaf_bytes(), label="oak")
    (folder / "model.safetensors").write_bytes(b"retrained")
    with pytest.raises(leafindex.ModelError, match=r"built with another vit_small.*reindex"):
        leafindex.open(tmp_path / "index").identify(leaf_bytes())


def test_without_weights_the_error_says_how_to_get_them(tmp_path, leaves):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    done = run_cli("ingest", leaves, "--index", tmp_path / "index", env=offline, status=1)
    assert "hf download timm/" in done.stderr
    assert not (tmp_path / "index").exists()


def test_a_damaged_export_stops_an_ingest_and_is_not_blamed_on_the_images(
    tmp_path, leaves, monkeypatch
):
    (broken := tmp_path / "broken.onnx").write_bytes(b"half a model")
    monkeypatch.setattr("leafindex.describe.networks.onnx_network.exported_file", lambda _: broken)
    with (
        leafindex.open(tmp_path / "index", create=True, profile="fast", device="cpu") as index,
        pytest.raises(leafindex.ModelError, match=r"broken.onnx cannot be run.*delete it"),
    ):
        index.ingest(leaves)


def test_half_precision_gives_the_token_that_float_does(runtimes):
    """What a GPU runs, as far as a CPU can show it."""
    import torch

    from leafindex.describe.networks.modules import build

    tiles = leaf_tiles(Picture(draw_leaf("Drawn oak", 0)).leaf, 36)
    half = build(SMALL).half()(*(torch.tensor(array[None]) for array in tiles)).numpy()
    assert cdist(half, runtimes[1].network(SMALL).embed(tiles)[None], "cosine")[0, 0] < 1e-3
