"""Loading a pretrained model from Hugging Face or a folder."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from czsl.errors import InputError


def load_pretrained(name: str, reader: str, kind: str) -> tuple[Any, Any, list[str]]:
    """The model, what prepares its input (the class `reader` of transformers), and the weights that its file lacks."""
    if not find_spec("transformers"):
        raise InputError(
            f"{kind.capitalize()} needs the extract extra. Run `scripts/setup extract`, or install '.[extract]'."
        )
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loading = transformers.AutoModel.from_pretrained(name, output_loading_info=True)
        prepare = getattr(transformers, reader).from_pretrained(name)
    except Exception as error:  # each family of models raises its own
        reason = next(filter(None, str(error).splitlines()), type(error).__name__)
        if "timm" in f"{name} {error}".lower():
            reason += " A timm model needs `pip install timm`. microsoft/resnet-50 and facebook/dinov2-small do not."
        raise InputError(f"Cannot load '{name}' as {kind}, from Hugging Face or a folder: {reason}") from error
    missing = sorted(loading["missing_keys"])
    if random := [key for key in missing if "pooler" not in key and "mask_token" not in key]:
        raise InputError(
            f"'{name}' lacks weights that its model needs, such as {random[0]}, so its output would be random."
        )
    return model.float().eval().to("cuda" if torch.cuda.is_available() else "cpu"), prepare, missing


def lasting_name(name: str) -> str:
    """Returns a model's name, or its absolute path, so that it is found again from another folder."""
    return str(Path(name).expanduser().resolve()) if Path(name).expanduser().is_dir() else name


def has_text_tower(name: str) -> bool:
    """Whether an image model embeds texts too, as CLIP and SigLIP do. Loading it says what is wrong, if anything is."""
    with suppress(ImportError, OSError, ValueError):
        from transformers import AutoConfig

        config = AutoConfig.from_pretrained(name)
        return hasattr(config, "text_config") and hasattr(config, "vision_config")
    return False
