"""From classes' names or texts to vectors: by a text model, or for texts also by TF-IDF."""

import logging
import re
from collections.abc import Mapping, Sequence

import numpy as np

from czsl.data.names import plain
from czsl.errors import InputError
from czsl.ingest.descriptions import Descriptions
from czsl.ingest.hub import lasting_name, load_pretrained

log = logging.getLogger(__name__)

DEFAULT_MODEL = "google/siglip-base-patch16-224"  # trained beside images, so it knows what things look like
DEFAULT_PROMPT = "a photo of a {}."
_NAME = re.compile(r"\{(?:name|class|label|c)?\}|\bNAME\b")
MAX_TERMS, MAX_SENTENCES, BATCH = 10_000, 200, 32


def prompted(name: str, prompts: Sequence[str] = ()) -> str:
    """A class's name in each prompt. They are paragraphs of one text, which `embed` averages."""
    if wrong := [prompt for prompt in prompts if not _NAME.search(prompt)]:
        raise InputError(f"The prompt '{wrong[0]}' has no place for a class's name. Write it as 'an X-ray of {{}}.'")
    if len(prompts) > MAX_SENTENCES:
        raise InputError(f"There are {len(prompts)} prompts, and the limit is {MAX_SENTENCES}.")
    return "\n\n".join(_NAME.sub(lambda _: plain(name), prompt) for prompt in prompts or [DEFAULT_PROMPT])


def from_names(names: Sequence[str], model: str | None, prompts: Sequence[str] = ()) -> Descriptions:
    if numbers := [name for name in names if re.fullmatch(r"(class |n)?[\d .]*", plain(name))]:
        raise InputError(
            f"Class '{numbers[0]}' has a number and no name, which tells a text model nothing. Name the classes, or "
            "describe them with --attributes FILE or --descriptions FILE."
        )
    model, texts = lasting_name(model or DEFAULT_MODEL), [prompted(name, prompts) for name in names]
    log.info("Describing %d classes by their names with %s, as in '%s'", len(names), model, texts[0].splitlines()[0])
    return Descriptions([*names], embed(texts, model, whole=bool(prompts)), text_model=model, prompts=tuple(prompts))


def from_texts(texts: Mapping[str, str], model: str | None) -> Descriptions:
    if model:
        return Descriptions([*texts], embed([*texts.values()], lasting_name(model)), text_model=lasting_name(model))
    from sklearn.feature_extraction.text import TfidfVectorizer

    try:
        vectors = TfidfVectorizer(stop_words="english", max_features=MAX_TERMS).fit_transform(texts.values())
    except ValueError as error:
        raise InputError("The descriptions hold no words.") from error
    log.info("%d descriptions became TF-IDF vectors over %d terms.", *vectors.shape)
    return Descriptions([*texts], vectors.toarray())


def embed(texts: Sequence[str], name: str, whole: bool = False) -> np.ndarray:
    """Embeds texts with a text model.

    Each text is the mean of its sentences, since a model reads only so many words at once. With `whole`, it is the
    mean of its paragraphs.
    """
    import torch

    model, tokenizer, _ = load_pretrained(name, "AutoTokenizer", "a text model")
    between = r"\n\s*\n" if whole else r"(?<=\w{3}[.!?])\s+|\n\s*\n"
    parted = [re.split(between, text.strip())[:MAX_SENTENCES] for text in texts]
    sentences, rows = [sentence for each in parted for sentence in each], []
    tower = hasattr(model, "get_text_features")
    longest = min(512, getattr(getattr(model.config, "text_config", model.config), "max_position_embeddings", 512))
    try:
        for start in range(0, len(sentences), BATCH):
            padding = "max_length" if tower else True  # SigLIP reads its last position, as it was trained to
            tokens = tokenizer(
                sentences[start : start + BATCH],
                padding=padding,
                truncation=True,
                max_length=longest,
                return_tensors="pt",
            ).to(model.device)
            with torch.no_grad():
                if tower:
                    outputs = model.get_text_features(**tokens)
                    rows.append(outputs if isinstance(outputs, torch.Tensor) else outputs.pooler_output)
                else:
                    rows.append((model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1))
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"'{name}' does not turn a text into a vector ({error}). Try {DEFAULT_MODEL}.") from error
    directions = torch.nn.functional.normalize(torch.cat(rows)).cpu().split([*map(len, parted)])
    return torch.stack([each.mean(dim=0) for each in directions]).double().numpy()
