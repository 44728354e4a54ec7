"""Turns the names or the texts of classes into vectors.

A class name is put into one or more prompts, such as "a photo of a {}.", and a text model embeds the prompts. A text
about a class is embedded by a text model if the user names one. Otherwise the text becomes a TF-IDF vector.
"""

import logging
import re
from collections.abc import Mapping, Sequence

import numpy as np

from czsl.data.names import plain
from czsl.errors import InputError
from czsl.ingest.descriptions import Descriptions
from czsl.ingest.hub import lasting_name, load_pretrained

log = logging.getLogger(__name__)

DEFAULT_MODEL = "google/siglip-base-patch16-224"  # it was trained with images, so it knows what things look like
DEFAULT_PROMPT = "a photo of a {}."
_NAME_PLACEHOLDER = re.compile(r"\{(?:name|class|label|c)?\}|\bNAME\b")
MAX_TERMS = 10_000
MAX_SENTENCES = 200
BATCH = 32


def prompted(name: str, prompts: Sequence[str] = ()) -> str:
    """Puts a class's name into each prompt, and joins the prompts as paragraphs, which `embed` will average."""
    wrong = [prompt for prompt in prompts if not _NAME_PLACEHOLDER.search(prompt)]
    if wrong:
        raise InputError(f"The prompt '{wrong[0]}' has no place for a class's name. Write it as 'an X-ray of {{}}.'")
    if len(prompts) > MAX_SENTENCES:
        raise InputError(f"There are {len(prompts)} prompts, and the limit is {MAX_SENTENCES}.")
    paragraphs = [_NAME_PLACEHOLDER.sub(lambda _: plain(name), prompt) for prompt in prompts or [DEFAULT_PROMPT]]
    return "\n\n".join(paragraphs)


def from_names(names: Sequence[str], model: str | None, prompts: Sequence[str] = ()) -> Descriptions:
    numbers = [name for name in names if re.fullmatch(r"(class |n)?[\d .]*", plain(name))]
    if numbers:
        raise InputError(
            f"Class '{numbers[0]}' has a number and no name, which tells a text model nothing. Name the classes, or "
            "describe them with --attributes FILE or --descriptions FILE."
        )
    model = lasting_name(model or DEFAULT_MODEL)
    texts = [prompted(name, prompts) for name in names]
    log.info("Describing %d classes by their names with %s, as in '%s'", len(names), model, texts[0].splitlines()[0])
    vectors = embed(texts, model, whole=bool(prompts))
    return Descriptions(list(names), vectors, text_model=model, prompts=tuple(prompts))


def from_texts(texts: Mapping[str, str], model: str | None) -> Descriptions:
    if model:
        model = lasting_name(model)
        embeddings = embed(list(texts.values()), model)
        return Descriptions(list(texts), embeddings, text_model=model)
    from sklearn.feature_extraction.text import TfidfVectorizer

    try:
        vectors = TfidfVectorizer(stop_words="english", max_features=MAX_TERMS).fit_transform(texts.values())
    except ValueError as error:
        raise InputError("The descriptions hold no words.") from error
    text_count, term_count = vectors.shape
    log.info("%d descriptions became TF-IDF vectors over %d terms.", text_count, term_count)
    return Descriptions(list(texts), vectors.toarray())


def embed(texts: Sequence[str], name: str, whole: bool = False) -> np.ndarray:
    """Embeds texts with the text model called `name`.

    A model can read only a limited number of words at once. So each sentence is embedded by itself, and a text's vector
    is the mean of its sentences' unit vectors. If `whole` is true, paragraphs take the place of sentences.
    """
    import torch

    model, tokenizer, _ = load_pretrained(name, "AutoTokenizer", "a text model")
    boundary = r"\n\s*\n" if whole else r"(?<=\w{3}[.!?])\s+|\n\s*\n"
    sentences_by_text = [re.split(boundary, text.strip())[:MAX_SENTENCES] for text in texts]
    sentences = [sentence for group in sentences_by_text for sentence in group]
    is_text_tower = hasattr(model, "get_text_features")
    text_config = getattr(model.config, "text_config", model.config)
    max_tokens = min(512, getattr(text_config, "max_position_embeddings", 512))
    # SigLIP reads its output at the last position, so its input must be padded to the full length, as in its training.
    padding = "max_length" if is_text_tower else True
    rows = []
    try:
        for start in range(0, len(sentences), BATCH):
            batch = sentences[start : start + BATCH]
            tokens = tokenizer(batch, padding=padding, truncation=True, max_length=max_tokens, return_tensors="pt")
            tokens = tokens.to(model.device)
            with torch.no_grad():
                if is_text_tower:
                    outputs = model.get_text_features(**tokens)
                    rows.append(outputs if isinstance(outputs, torch.Tensor) else outputs.pooler_output)
                else:
                    hidden = model(**tokens).last_hidden_state
                    without_padding = hidden * tokens["attention_mask"][..., None]
                    rows.append(without_padding.sum(dim=1))
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"'{name}' does not turn a text into a vector ({error}). Try {DEFAULT_MODEL}.") from error
    unit_vectors = torch.nn.functional.normalize(torch.cat(rows)).cpu()
    vectors_by_text = unit_vectors.split([len(group) for group in sentences_by_text])
    means = [vectors.mean(dim=0) for vectors in vectors_by_text]
    return torch.stack(means).double().numpy()
