import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from czsl.errors import InputError
from czsl.ingest.pixels import read_rgb, white_level_of

GREY = np.random.RandomState(0).randint(0, 256, (8, 8), np.uint8)
SHAPE = np.eye(8, dtype=bool)


def saved(path, values):
    Image.fromarray(values).save(path)
    return path


def grey_of(path, white_level=None):
    return np.asarray(read_rgb(path, white_level))[..., 0]


def drawing(shade):
    """A diagonal line on a transparent ground. The ground has the line's colour, as many programs save it."""
    colour = np.full((8, 8, 3), shade, np.uint8)
    return Image.fromarray(np.dstack([colour, SHAPE.astype(np.uint8) * 255]))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_dark_drawing_is_laid_on_white(tmp_path, mode):
    drawing(0).convert(mode).save(tmp_path / "a.png")
    assert np.array_equal(grey_of(tmp_path / "a.png"), np.where(SHAPE, 0, 255))


def test_a_white_drawing_is_laid_on_black(tmp_path):
    drawing(255).save(tmp_path / "a.png")
    assert np.array_equal(grey_of(tmp_path / "a.png"), np.where(SHAPE, 255, 0))


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGB", "jpg"), ("L", "jpg"), ("CMYK", "jpg"), ("RGBA", "png"), ("P", "png"), ("1", "bmp")]
)
def test_an_opaque_photograph_is_read_as_earlier_releases_read_it(tmp_path, mode, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.dstack([GREY, GREY.T, GREY[::-1]])).convert(mode).save(path)
    with Image.open(path) as image:
        assert np.array_equal(read_rgb(path, white_level_of([path])), image.convert("RGB"))


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_the_white_level_of_dark_16_bit_files_is_asked_for(tmp_path, bits):
    path = saved(tmp_path / "a.png", GREY.astype(np.uint16) << (bits - 8))
    with pytest.raises(InputError, match=f"--white-level {2**bits - 1}"):
        white_level_of([path])


def test_one_saturated_pixel_does_not_settle_the_white_level(tmp_path):
    values = GREY.astype(np.uint16) * 16
    paths = [saved(tmp_path / f"{number}.png", values) for number in range(2)]
    values[0, 0] = 65_535
    with pytest.raises(InputError, match="--white-level 4095"):
        white_level_of([*paths, saved(tmp_path / "hot.png", values)])


@pytest.mark.parametrize(("values", "level"), [(GREY.astype(np.uint16) * 257, 65_535), (GREY / np.float32(255), 1)])
def test_images_that_use_their_range_need_no_white_level(tmp_path, values, level):
    assert white_level_of([saved(tmp_path / "a.tif", values)]) == level


def test_float_images_are_not_each_scaled_in_their_own_way(tmp_path):
    bright = saved(tmp_path / "bright.tif", GREY.astype(np.float32))
    dark = saved(tmp_path / "dark.tif", GREY / np.float32(255))
    with pytest.raises(InputError, match="--white-level"):
        white_level_of([bright, dark])


def test_12_bit_colour_is_refused(tmp_path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)  # Pillow cannot write 16-bit colour
    pixel = b"IDAT" + zlib.compress(struct.pack(">BHHH", 0, 4000, 2000, 100))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixel) + chunk(b"IEND"))
    with pytest.raises(InputError, match="Convert the images to 8 bits"):
        white_level_of([tmp_path / "a.png"], given=4095)


def test_a_white_level_without_deep_images_is_refused(tmp_path):
    with pytest.raises(InputError, match="there is none"):
        white_level_of([saved(tmp_path / "a.png", GREY)], given=4095)


def test_images_whose_lower_half_is_negative_are_refused(tmp_path):
    scaled = GREY.astype(np.float32) / 255
    assert white_level_of([saved(tmp_path / "noisy.tif", scaled - 0.02)]) == 1
    with pytest.raises(InputError, match="so that black is 0"):
        white_level_of([saved(tmp_path / "signed.tif", 2 * scaled - 1)])
