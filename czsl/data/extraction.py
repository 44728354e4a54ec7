"""Features from a folder of images for each class, with a Hugging Face model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from czsl.errors import InputError
from czsl.files import replacing
from czsl.hashing import digest

MAX_IMAGES = 2_000_000
BATCH = 32
_NOT_IMAGES = {".txt", ".csv", ".json", ".xml", ".md", ".db", ".ini"}


@dataclass(frozen=True)
class Extracted:
    features: np.ndarray
    labels: list[str]
    unreadable: list[Path]


def find_images(root: Path) -> list[Path]:
    if not root.is_dir():
        raise InputError(f"There is no folder {root}.")
    images = []
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        for path in sorted(folder.rglob("*")):
            hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
            if not (hidden or path.is_dir() or path.suffix.lower() in _NOT_IMAGES):
                images.append(path)
        if len(images) > MAX_IMAGES:
            raise InputError(f"{root} holds over {MAX_IMAGES:,} images, the limit.")
    if not images:
        raise InputError(f"{root} must hold a folder of images for each class, named after the class.")
    return images


def label_of(root: Path, image: Path) -> str:
    return image.relative_to(root).parts[0]


def extract(
    root: Path, images: Sequence[Path], model: str, cache: Path, progress: Callable[[float, int], None]
) -> Extracted:
    """Each batch is kept in `cache` under its files' names, sizes and dates, so a second run goes on from the first."""
    backbone, parts, readable = None, [], []
    for start in range(0, len(images), BATCH):
        progress(start, len(images))
        batch = images[start : start + BATCH]
        stamps = [(str(path.relative_to(root)), path.lstat().st_size, path.lstat().st_mtime_ns) for path in batch]
        stored = cache / f"{digest([model, stamps])}.npz"
        if not (arrays := _cached(stored)):
            backbone = backbone or _Backbone(model)
            pixels = [backbone.pixels(path) for path in batch]
            features = backbone.features([image for image in pixels if image is not None])
            arrays = {"features": features, "readable": np.array([image is not None for image in pixels])}
            with replacing(stored) as temporary:
                np.savez(temporary, **arrays)
        parts += list(arrays["features"])
        readable += arrays["readable"].tolist()
    labels = [label_of(root, path) for path, read in zip(images, readable, strict=True) if read]
    return Extracted(np.array(parts), labels, [path for path, read in zip(images, readable, strict=True) if not read])


def _cached(path: Path) -> dict[str, Any] | None:
    try:
        with np.load(path) as arrays:
            return {name: arrays[name] for name in ("features", "readable")}
    except Exception:  # it is absent, or damaged, which can raise nearly anything
        return None


class _Backbone:
    def __init__(self, name: str) -> None:
        if not find_spec("transformers"):
            raise InputError(
                "Extraction needs the extract extra. Run `scripts/setup extract`, or install '.[extract]'."
            )
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self.processor = transformers.AutoImageProcessor.from_pretrained(name)
            model, loading = transformers.AutoModel.from_pretrained(name, output_loading_info=True)
        except (OSError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(
                f"Cannot load '{name}' as an image model, from Hugging Face or a folder: {reason}"
            ) from error
        # A classifier's checkpoint has no weights for the pooler, whose output would then be random.
        self.pooled = not any("pooler" in name for name in loading["missing_keys"])
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.model = model.float().eval().to(self.device)

    def pixels(self, path: Path) -> torch.Tensor | None:
        from PIL import Image, ImageOps

        try:
            with Image.open(path) as image:
                upright = ImageOps.exif_transpose(image).convert("RGB")
        except Exception:  # a damaged file can raise nearly anything in these decoders
            return None
        return self.processor(upright, return_tensors="pt")["pixel_values"][0]

    @torch.no_grad()
    def features(self, images: list[torch.Tensor]) -> np.ndarray:
        if not images:
            return np.empty((0, 0), np.float32)
        run = getattr(self.model, "get_image_features", self.model)  # CLIP and its kin also hold a text model
        outputs: Any = run(pixel_values=torch.stack(images).to(self.device))
        pooled = outputs if isinstance(outputs, torch.Tensor) else outputs.get("pooler_output")
        rows = pooled if pooled is not None and self.pooled else outputs.last_hidden_state[:, 0]
        return rows.flatten(1).cpu().numpy()
