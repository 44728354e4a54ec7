"""Features of images, from a pretrained model."""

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

log = logging.getLogger(__name__)

BATCH = 32


@dataclass(frozen=True)
class Extracted:
    features: np.ndarray  # of the readable images
    readable: list[bool]


def extract(
    images: Sequence[Path], model: str, cache: Path | None, progress: Callable[[float, int], None]
) -> Extracted:
    """Extracts features.

    Batches are cached by their files' names, sizes and dates, so a second run resumes the first.
    """
    backbone, parts, readable = None, [], []
    for start in range(0, len(images), BATCH):
        progress(start, len(images))
        batch = images[start : start + BATCH]
        stamps = [(str(path.absolute()), path.lstat().st_size, path.lstat().st_mtime_ns) for path in batch]
        stored = cache / f"{digest([model, stamps])}.npz" if cache else None
        if not (arrays := stored and _cached(stored)):
            backbone = backbone or _Backbone(model)
            pixels = [backbone.pixels(path) for path in batch]
            features = backbone.features([image for image in pixels if image is not None])
            arrays = {"features": features, "readable": np.array([image is not None for image in pixels])}
            if stored:
                with replacing(stored) as temporary:
                    np.savez(temporary, **arrays)
        parts += list(arrays["features"])
        readable += arrays["readable"].tolist()
    for path, read in zip(images, readable, strict=True):
        if not read:
            log.warning("left out, since it cannot be read as an image: %s", path)
    return Extracted(np.array(parts), readable)


def _cached(path: Path) -> dict[str, Any] | None:
    try:
        with np.load(path) as arrays:
            return {name: arrays[name] for name in ("features", "readable")}
    except Exception:  # it is absent, or damaged, which can raise nearly anything
        return None


class _Backbone:
    def __init__(self, name: str) -> None:
        self.name, self.checked = name, False
        self.model, self.processor, missing = load_pretrained(name, "AutoImageProcessor", "an image model")
        self.pooled = not any("pooler" in key for key in missing)  # a classifier's file has no weights for the pooler
        self.class_token = any("cls_token" in key or "class_embedding" in key for key in self.model.state_dict())
        if hasattr(self.model.config, "mask_ratio"):  # MAE hides a random three quarters of an image
            self.model.config.mask_ratio = 0.0

    def pixels(self, path: Path) -> torch.Tensor | None:
        from PIL import Image, ImageOps

        try:
            with Image.open(path) as opened:
                image = ImageOps.exif_transpose(opened)
                if image.mode[0] in "IF":  # converting would cut every value off at 255
                    values = np.asarray(image, float)
                    white = (
                        65_535
                        if image.mode.startswith("I;16")
                        else next(top for top in (1, 255, 65_535) if values.max() <= top)
                    )
                    image = Image.fromarray((values / white * 255).round().clip(0, 255).astype(np.uint8))
                upright = image.convert("RGB")
        except Exception:  # a damaged file can raise nearly anything in these decoders
            return None
        return self.processor(upright, return_tensors="pt")["pixel_values"][0]

    def features(self, images: list[torch.Tensor]) -> np.ndarray:
        if not images:
            return np.empty((0, 0), np.float32)
        try:
            rows = self._rows(torch.stack(images))
            alone = rows[-1:] if self.checked else self._rows(images[-1][None])
        except (RuntimeError, ValueError, TypeError, AttributeError) as error:
            raise self._error(
                f"it does not turn a batch of images into vectors ({str(error).splitlines()[0]})"
            ) from error
        if np.linalg.norm(alone[0] - rows[-1]) > 0.02 * np.linalg.norm(rows[-1]):
            raise self._error("it gives one image other features each time")
        self.checked = True
        return rows

    @torch.no_grad()
    def _rows(self, pixels: torch.Tensor) -> np.ndarray:
        run = getattr(self.model, "get_image_features", self.model)  # CLIP and SigLIP also hold a text model
        outputs: Any = run(pixel_values=pixels.to(self.model.device))
        if isinstance(outputs, torch.Tensor):
            return outputs.flatten(1).cpu().numpy()
        pooled = outputs.get("pooler_output") if self.pooled else None
        rows = next((each for each in (pooled, outputs.get("cls_token_value")) if each is not None), None)
        return (self._pool(outputs.last_hidden_state) if rows is None else rows).flatten(1).cpu().numpy()

    def _pool(self, hidden: torch.Tensor) -> torch.Tensor:
        """Pools a sequence of tokens, or a channels-first map, into one vector."""
        config = self.model.config
        widths = [getattr(config, name, None) for name in ("hidden_sizes", "embed_dim", "hidden_size")]
        channels = [width[-1] if isinstance(width, list | tuple) else width for width in widths]
        if hidden.ndim == 4 and hidden.shape[1] in channels:
            return hidden.mean(dim=(2, 3))
        if hidden.ndim == 3 and hidden.shape[2] in channels and not hasattr(config, "num_queries"):
            return hidden[:, 0] if self.class_token else hidden.mean(dim=1)
        raise self._error(
            f"its output, of shape {tuple(hidden.shape[1:])}, is laid out in a way that czsl does not know"
        )

    def _error(self, cause: str) -> InputError:
        return InputError(
            f"Cannot extract features with '{self.name}': {cause}. Extract them yourself, for `czsl data import`."
        )
