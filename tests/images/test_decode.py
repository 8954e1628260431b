import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.images.decode import decode
from tests.helpers import LIGHT_PROFILE, encoded, real_leaves

LEAF = draw_leaf("Drawn oak", 100)[40:600:2, ::2].copy()
UNDO = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def deep(pixels, bits):
    return (pixels / 255 * (2**bits - 1)).round().astype(np.uint16)


def grey(pixels):
    return np.asarray(Image.fromarray(pixels).convert("L"))


def turned(pixels, orientation, format, **options):
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif[0x0112] = orientation
    if orientation > 1:
        image = image.transpose(Image.Transpose[UNDO[orientation]])
    return encoded(image, format, exif=exif.tobytes(), **options)


def with_swapped_primaries(pixels):
    """Red and blue change places in the pixels and in the profile, so only colour management restores them."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    return encoded(pixels[..., ::-1].copy(), quality=95, icc_profile=profile)


def cut_out(pixels):
    """Paper becomes transparent, with black under it."""
    paper = pixels.min(axis=2, keepdims=True) > 235
    return encoded(
        np.where(paper, 0, np.dstack([pixels, np.full_like(pixels[..., 0], 255)])), "PNG"
    )


def mpo(pixels):
    other = Image.new("RGB", (64, 64))
    return encoded(pixels, "MPO", quality=95, save_all=True, append_images=[other])


FORMS = {
    "progressive jpeg": lambda pixels: encoded(pixels, quality=95, progressive=True),
    "cmyk jpeg": lambda pixels: encoded(Image.fromarray(pixels).convert("CMYK"), quality=95),
    "icc jpeg": with_swapped_primaries,
    "mpo": mpo,
    "palette png": lambda pixels: encoded(Image.fromarray(pixels).quantize(), "PNG"),
    "alpha png": cut_out,
    "16-bit png": lambda pixels: cv2.imencode(".png", deep(pixels[..., ::-1], 16))[1].tobytes(),
    "12-bit png": lambda pixels: cv2.imencode(".png", deep(pixels[..., ::-1], 12))[1].tobytes(),
    "16-bit tiff": lambda pixels: tiff(deep(pixels, 16)),
    "12-bit tiff": lambda pixels: tiff(deep(pixels, 12)),
    "12-bit big-endian tiff": lambda pixels: tiff(deep(pixels, 12), byteorder=">"),
    "12-bit deflated tiff": lambda pixels: tiff(deep(pixels, 12), compression="zlib"),
    "lzw tiff": lambda pixels: encoded(pixels, "TIFF", compression="tiff_lzw"),
    "tiled tiff": lambda pixels: tiff(pixels, tile=(512, 512), compression="zlib"),
    "grey tiff": lambda pixels: tiff(grey(pixels)),
    "grey 16-bit tiff": lambda pixels: tiff(deep(grey(pixels), 16)),
    "grey 12-bit tiff": lambda pixels: tiff(deep(grey(pixels), 12), byteorder=">"),
    "heic": lambda pixels: encoded(pixels, "HEIF", quality=80, enc_params={"preset": "ultrafast"}),
    "avif": lambda pixels: encoded(pixels, "AVIF", quality=85, speed=10),
    "webp": lambda pixels: encoded(pixels, "WEBP", quality=90),
    "bmp": lambda pixels: encoded(pixels, "BMP"),
}
TURNED_FORMS = {
    f"orientation {number}": lambda pixels, number=number: turned(
        pixels, number, "JPEG", quality=95
    )
    for number in range(1, 9)
}


def difference(data, expected):
    pixels = decode(data, "leaf")
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_decodes_to_the_clean_pixels(form):
    expected = np.dstack([grey(LEAF)] * 3) if form.startswith("grey") else LEAF
    if form == "alpha png":
        expected = np.where(LEAF.min(axis=2, keepdims=True) > 235, 255, LEAF)
    assert difference(FORMS[form](LEAF), expected) < (0.01 if "bit" in form else 3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_each_orientation_is_applied_once(format):
    small = LEAF[::2, ::2].copy()
    small[:40, :60] = 0
    for orientation in range(1, 9):
        assert (
            difference(
                turned(small, orientation, format, quality=95, speed=10)
                if format != "TIFF"
                else turned(small, orientation, format),
                small,
            )
            < 3
        ), orientation


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_a_large_turned_image_keeps_its_proportions(format):
    assert decode(turned(np.zeros((600, 2048, 3), np.uint8), 6, format), "leaf").shape == (
        300,
        1024,
        3,
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_a_broken_exif_block_or_profile_is_ignored(format):
    data = encoded(
        LEAF, format, quality=95, exif=b"Exif\0\0no tiff header", icc_profile=b"no profile"
    )
    assert difference(data, LEAF) < 3


@pytest.mark.parametrize("form", FORMS)
def test_a_truncated_file_is_rejected_by_name(form):
    data = FORMS[form](LEAF)
    with pytest.raises(leafindex.BadInputError, match=r"^half\.img: "):
        decode(data[: len(data) // 2], "half.img")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (encoded(LEAF[:, :8], "PNG"), "too small"),
        (encoded(LEAF, "GIF"), "known format"),
    ],
    ids=["empty", "sliver", "gif"],
)
def test_limits_are_checked_from_the_header(data, cause):
    with pytest.raises(leafindex.BadInputError, match=cause):
        decode(data, "leaf")


def test_every_form_of_a_real_leaf_finds_its_original_first(tmp_path):
    paths = sorted(real_leaves("grapevine").glob("Ak/*.jpg"))[:8]
    with leafindex.open(tmp_path / "index", create=True, profile=LIGHT_PROFILE) as index:
        index.ingest(*paths)
        pixels = np.asarray(Image.open(paths[3]).convert("RGB"))
        firsts = {
            name: index.search(form(pixels)).matches[0].source
            for name, form in (FORMS | TURNED_FORMS).items()
        }
    assert firsts == dict.fromkeys(firsts, str(paths[3].resolve()))
