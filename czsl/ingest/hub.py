"""Loads a pretrained model from Hugging Face or from a folder."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from czsl.errors import InputError


def load_pretrained(name: str, reader: str, kind: str, device: str) -> tuple[Any, Any, list[str]]:
    """Returns the model, the object that prepares the model's input, and the names of the weights that its file lacks.

    `reader` names the class of transformers that prepares the input, such as "AutoTokenizer". `kind` describes the
    model in error messages, as in "a text model".
    """
    if not find_spec("transformers"):
        raise InputError(
            f"{kind.capitalize()} needs the extract extra. Run `scripts/setup extract`, or install '.[extract]'."
        )
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loading = transformers.AutoModel.from_pretrained(name, output_loading_info=True)
        prepare = getattr(transformers, reader).from_pretrained(name)
    except Exception as error:  # each family of models raises its own types of error
        lines = [line for line in str(error).splitlines() if line]
        reason = lines[0] if lines else type(error).__name__
        if "timm" in f"{name} {error}".lower():
            reason += " A timm model needs `pip install timm`. microsoft/resnet-50 and facebook/dinov2-small do not."
        raise InputError(f"Cannot load '{name}' as {kind}, from Hugging Face or a folder: {reason}") from error
    missing = sorted(loading["missing_keys"])
    needed = [key for key in missing if "pooler" not in key and "mask_token" not in key]
    if needed:
        raise InputError(
            f"'{name}' lacks weights that its model needs, such as {needed[0]}, so its output would be random."
        )
    return model.float().eval().to(device), prepare, missing


def lasting_name(name: str) -> str:
    """Returns a name that finds the model from any working folder: a local model's absolute path, or else `name`."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.is_dir() else name


def has_text_tower(name: str) -> bool:
    """Whether an image model can embed texts too, as CLIP and SigLIP can.

    Errors are ignored here, because `load_pretrained` reports them.
    """
    with suppress(ImportError, OSError, ValueError):
        import transformers

        transformers.logging.set_verbosity_error()
        config = transformers.AutoConfig.from_pretrained(name)
        return hasattr(config, "text_config") and hasattr(config, "vision_config")
    return False
