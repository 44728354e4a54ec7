"""Extracts features from images with a pretrained model.

The images go through the model in batches. Each batch's features are cached under a digest of the model's name, of the
way in which images are prepared, and of the files' paths, sizes and modification times. So a second run continues where
an interrupted run stopped, and the model is loaded only if some batch is not in the cache.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from czsl.errors import InputError
from czsl.files import replacing
from czsl.hashing import digest
from czsl.ingest.hub import load_pretrained
from czsl.ingest.pixels import read_rgb

log = logging.getLogger(__name__)

BATCH = 32
PREPARATION = 2  # increase this number if a file gets other features than before, so that no cached features are reused
# SigLIP 2 NaFlex takes an image as a list of patches, and needs the last two inputs in order to place the patches.
_MODEL_INPUTS = ("pixel_values", "pixel_attention_mask", "spatial_shapes")
Prepared = dict[str, torch.Tensor]  # the model's inputs for one image


@dataclass(frozen=True)
class Extracted:
    features: np.ndarray  # a row for each readable image
    readable: list[bool]


def extract(
    images: Sequence[Path],
    model: str,
    cache: Path | None,
    progress: Callable[[float, int], None],
    device: str = "cpu",
    white_level: float | None = None,
) -> Extracted:
    """Extracts the features of the images. A file that cannot be read as an image is left out, with a warning.

    `white_level` is the value that is white in images with more than 8 bits, as `pixels.white_level_of` returns it.
    """
    backbone = None
    rows = []
    readable = []
    for start in range(0, len(images), BATCH):
        progress(start, len(images))
        batch = images[start : start + BATCH]
        stamps = [(str(path.absolute()), path.lstat().st_size, path.lstat().st_mtime_ns) for path in batch]
        cache_file = cache / f"{digest([PREPARATION, model, white_level, stamps])}.npz" if cache else None
        arrays = _read_cached(cache_file) if cache_file else None
        if not arrays:
            backbone = backbone or _Backbone(model, device)
            pixels = [backbone.prepared(path, white_level) for path in batch]
            features = backbone.features([image for image in pixels if image is not None])
            arrays = {"features": features, "readable": np.array([image is not None for image in pixels])}
            if cache_file:
                with replacing(cache_file) as temporary:
                    np.savez(temporary, **arrays)
        rows += list(arrays["features"])
        readable += arrays["readable"].tolist()
    for path, is_readable in zip(images, readable, strict=True):
        if not is_readable:
            log.warning("This file is left out, since it cannot be read as an image: %s", path)
    return Extracted(np.array(rows), readable)


def _read_cached(path: Path) -> dict[str, Any] | None:
    try:
        with np.load(path) as arrays:
            return {name: arrays[name] for name in ("features", "readable")}
    except Exception:  # the file is absent or damaged, and a damaged file can raise nearly anything
        return None


class _Backbone:
    def __init__(self, name: str, device: str) -> None:
        self.name = name
        self.checked = False  # whether the model has passed the check for repeatable features
        self.model, self.processor, missing = load_pretrained(name, "AutoImageProcessor", "an image model", device)
        # The file of a classifier has no weights for the pooler.
        self.has_pooler = not any("pooler" in key for key in missing)
        self.has_class_token = any("cls_token" in key or "class_embedding" in key for key in self.model.state_dict())
        if hasattr(self.model.config, "mask_ratio"):  # MAE hides a random three quarters of an image
            self.model.config.mask_ratio = 0.0

    def prepared(self, path: Path, white_level: float | None) -> Prepared | None:
        image = read_rgb(path, white_level)
        if image is None:
            return None
        inputs = self.processor(image, return_tensors="pt")
        return {name: inputs[name] for name in _MODEL_INPUTS if name in inputs}

    def features(self, images: list[Prepared]) -> np.ndarray:
        """Returns a row of features for each image.

        The last image of the first batch also goes through the model alone, to check that it gets the same features.
        """
        if not images:
            return np.empty((0, 0), np.float32)
        try:
            rows = self._forward(images)
            alone = rows[-1:] if self.checked else self._forward(images[-1:])
        except (RuntimeError, ValueError, TypeError, AttributeError) as error:
            first_line = str(error).strip().partition("\n")[0] or type(error).__name__
            raise self._error(f"it does not turn a batch of images into vectors ({first_line})") from error
        if np.linalg.norm(alone[0] - rows[-1]) > 0.02 * np.linalg.norm(rows[-1]):
            raise self._error("the model gives different features each time that it sees the same image")
        self.checked = True
        return rows

    @torch.no_grad()
    def _forward(self, images: list[Prepared]) -> np.ndarray:
        run = getattr(self.model, "get_image_features", self.model)  # CLIP and SigLIP also hold a text model
        batch = {name: torch.cat([image[name] for image in images]).to(self.model.device) for name in images[0]}
        outputs: Any = run(**batch)
        if isinstance(outputs, torch.Tensor):
            return outputs.flatten(1).cpu().numpy()
        rows = outputs.get("pooler_output") if self.has_pooler else None
        if rows is None:
            rows = outputs.get("cls_token_value")
        if rows is None:
            rows = self._pool(outputs.last_hidden_state)
        return rows.flatten(1).cpu().numpy()

    def _pool(self, hidden: torch.Tensor) -> torch.Tensor:
        """Pools a sequence of tokens, or a channels-first map, into one vector."""
        config = self.model.config
        widths = [getattr(config, name, None) for name in ("hidden_sizes", "embed_dim", "hidden_size")]
        channels = [width[-1] if isinstance(width, list | tuple) else width for width in widths]
        if hidden.ndim == 4 and hidden.shape[1] in channels:
            return hidden.mean(dim=(2, 3))
        if hidden.ndim == 3 and hidden.shape[2] in channels and not hasattr(config, "num_queries"):
            return hidden[:, 0] if self.has_class_token else hidden.mean(dim=1)
        raise self._error(
            f"its output, of shape {tuple(hidden.shape[1:])}, is laid out in a way that czsl does not know"
        )

    def _error(self, cause: str) -> InputError:
        return InputError(
            f"Cannot extract features with '{self.name}': {cause}. Extract them yourself, for `czsl data import`."
        )
