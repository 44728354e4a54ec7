"""Turns an image file into the upright 8-bit RGB image that a pretrained model expects.

A *deep* image has more than 8 bits for each value, and its *white level* is the value that stands for white. A file
does not say what its white level is: a 12-bit camera writes values up to 4,095 into 16-bit files. So `white_level_of`
looks at all deep images together, and asks the user if the images are much darker than their format allows. One level
serves all images, so that a dark image stays darker than a bright image.
"""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from czsl.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)

WHITE_OF_16_BITS = 65_535
USUAL_WHITE_LEVELS = (1, 255, WHITE_OF_16_BITS)  # of images that hold floats or 32-bit integers
NEARLY_WHITE = 230  # out of 255


class _DeepImage(NamedTuple):
    path: Path
    lowest: float  # the smallest value in the image
    peak: float  # the largest value in the image
    usual_white: float | None  # the white level that the format suggests, if the peak fits any such level
    is_colour: bool


def white_level_of(paths: Sequence[Path], given: float | None = None, trained: float | None = None) -> float | None:
    """Returns the white level of the deep images among `paths`, or None if there is no deep image.

    `given` is the user's --white-level. `trained` is the white level of the images that a saved model was trained on.
    """
    deep = [image for image in map(_deep_image, paths) if image]
    if not deep:
        if given:
            raise InputError(
                "`--white-level` is for images with more than 8 bits, and there is none here. Leave it out."
            )
        return None
    typical_peak = float(np.median([image.peak for image in deep]))  # a few saturated pixels do not move the median
    typical_lowest = float(np.median([image.lowest for image in deep]))
    if typical_lowest < -abs(typical_peak) / 4:  # a little noise below zero does no harm
        raise InputError(
            f"Images such as {deep[0].path} have values down to {typical_lowest:g}, and czsl would show every "
            "negative value as black. Shift the values so that black is 0, and save the images again."
        )
    level = given or trained or _evident_white_level(deep, typical_peak)
    colour_paths = [image.path for image in deep if image.is_colour]
    if colour_paths and level != WHITE_OF_16_BITS:
        raise InputError(
            f"{colour_paths[0]} is a 16-bit colour image. czsl reads only the upper 8 bits of such an image, so the "
            f"white level cannot be {level:g}. Convert the images to 8 bits first."
        )
    if not level / 8 < typical_peak <= 2 * level:
        log.warning(
            "The white level is %g, but a typical image has values up to %g. If these images have another white "
            "level, give it with `--white-level`.",
            level,
            typical_peak,
        )
    return level


def _evident_white_level(deep: Sequence[_DeepImage], typical_peak: float) -> float:
    levels = {image.usual_white for image in deep}
    level = levels.pop() if len(levels) == 1 else None
    if level and typical_peak > level / 4:
        return level
    brightest = max(deep, key=lambda image: image.peak)
    bits = max(8, 2 * math.ceil(math.log2(max(0, typical_peak) + 1) / 2))  # cameras have an even number of bits
    raise InputError(
        f"Images such as {brightest.path} have more than 8 bits, and it is not clear which value is white. A typical "
        f"image has values up to {typical_peak:g}, and the largest value is {brightest.peak:g}. Say which value is "
        f"white. For {bits}-bit data, give `--white-level {2**bits - 1}`."
    )


def _deep_image(path: Path) -> _DeepImage | None:
    """Measures a deep image. Of any other image, only the header is read."""
    from PIL import Image

    with suppress(Exception), Image.open(path) as image:  # a damaged file is reported when it is extracted
        if _is_deep_grey(image):
            values = _finite_values(image)
            peak = float(values.max())
            levels = (WHITE_OF_16_BITS,) if image.mode.startswith("I;16") else USUAL_WHITE_LEVELS
            usual_white = next((level for level in levels if peak <= level), None)
            return _DeepImage(path, float(values.min()), peak, usual_white, is_colour=False)
        # Pillow reduces 16-bit colour to 8 bits, and only the decoder's raw mode, such as RGB;16B, shows the depth.
        if re.search(r";16[BLN]", str(image.tile)):
            peak = 257.0 * np.asarray(image.convert("RGB")).max()
            return _DeepImage(path, 0.0, peak, WHITE_OF_16_BITS, is_colour=True)
    return None


def read_rgb(path: Path, white_level: float | None) -> "Image | None":
    """Returns the image as a viewer shows it, or None if the file cannot be read as an image."""
    from PIL import Image, ImageOps

    # A damaged file can raise nearly anything in the decoders.
    with suppress(Exception), Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened)
        if _is_deep_grey(image):
            # Converting such an image to RGB would clip its values at 255, so the values are scaled first.
            scaled = _finite_values(image) / (white_level or WHITE_OF_16_BITS) * 255
            image = Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))
        if image.mode in ("RGBA", "LA", "PA", "P") or "transparency" in image.info:
            return _on_background(image.convert("RGBA"))
        return image.convert("RGB")
    return None


def _on_background(image: "Image") -> "Image":
    """Lays an image on white. A white drawing would vanish there, so such a drawing is laid on black."""
    from PIL import Image

    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if np.asarray(on_white).min() < NEARLY_WHITE:
        return on_white
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("RGB")


def _is_deep_grey(image: "Image") -> bool:
    return image.mode.startswith(("I", "F"))


def _finite_values(image: "Image") -> np.ndarray:
    return np.asarray_chkfinite(image, float)
