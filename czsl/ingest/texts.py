"""Turns the names or the texts of classes into vectors.

A class name is put into one or more prompts, such as "a photo of a {}.", and a text model embeds the prompts. A text
about a class is embedded by a text model if the user names one. Otherwise the text becomes a TF-IDF vector.
"""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from czsl.data.names import spoken
from czsl.errors import InputError
from czsl.ingest.descriptions import Descriptions
from czsl.ingest.hub import lasting_name, load_pretrained

log = logging.getLogger(__name__)

DEFAULT_MODEL = "google/siglip-base-patch16-224"  # it was trained with images, so it knows what things look like
MULTILINGUAL_MODEL = "google/siglip2-base-patch16-224"
DEFAULT_PROMPT = "a photo of a {}."
_NAME_PLACEHOLDER = re.compile(r"\{(?:name|class|label|c)?\}|\bNAME\b")
MAX_TERMS = 10_000
MAX_PROMPTS = 200
BATCH = 32
_PARAGRAPH_END = re.compile(r"\n\s*\n")
_SENTENCE_END = re.compile(r"(?<=\w{3}[.!?])\s+|(?<=[。！？])|\n\s*\n")


def prompted(name: str, prompts: Sequence[str] = ()) -> str:
    """Puts a class's name into each prompt, and joins the prompts as paragraphs, which `embed` will average."""
    wrong = [prompt for prompt in prompts if not _NAME_PLACEHOLDER.search(prompt)]
    if wrong:
        raise InputError(f"The prompt '{wrong[0]}' has no place for a class's name. Write it as 'an X-ray of {{}}.'")
    if len(prompts) > MAX_PROMPTS:
        raise InputError(f"There are {len(prompts)} prompts, and the limit is {MAX_PROMPTS}.")
    paragraphs = [_NAME_PLACEHOLDER.sub(lambda _: spoken(name), prompt) for prompt in prompts or [DEFAULT_PROMPT]]
    return "\n\n".join(paragraphs)


def from_names(names: Sequence[str], model: str | None, prompts: Sequence[str], device: str) -> Descriptions:
    numbers = [name for name in names if re.fullmatch(r"(class |n)?[\d .]*", spoken(name))]
    if numbers:
        raise InputError(
            f"Class '{numbers[0]}' has a number and no name, which tells a text model nothing. Give "
            f"`--class-names FILE`, with a line such as '{numbers[0]},barn owl' for each class. "
            "Or describe the classes with `--attributes FILE` or `--descriptions FILE`."
        )
    model = lasting_name(model or DEFAULT_MODEL)
    texts = [prompted(name, prompts) for name in names]
    log.info("Describing %d classes by their names with %s, as in '%s'", len(names), model, texts[0].splitlines()[0])
    vectors = embed(texts, model, device, whole=bool(prompts))
    _warn_of_unknown_script([spoken(name) for name in names], model)
    return Descriptions(list(names), vectors, text_model=model, prompts=tuple(prompts))


def from_texts(texts: Mapping[str, str], model: str | None, device: str) -> Descriptions:
    empty = [name for name, text in texts.items() if not text.strip()]
    if model and empty:
        raise InputError(f"The description of class '{empty[0]}' is empty. Write a text about that class.")
    if model:
        model = lasting_name(model)
        embeddings = embed(list(texts.values()), model, device)
        _warn_of_unknown_script(list(texts.values()), model)
        return Descriptions(list(texts), embeddings, text_model=model)
    from sklearn.feature_extraction.text import TfidfVectorizer

    try:
        vectors = TfidfVectorizer(stop_words="english", max_features=MAX_TERMS).fit_transform(texts.values())
    except ValueError as error:
        raise InputError("The descriptions hold no words.") from error
    text_count, term_count = vectors.shape
    log.info("%d descriptions became TF-IDF vectors over %d terms.", text_count, term_count)
    return Descriptions(list(texts), vectors.toarray())


def embed(texts: Sequence[str], name: str, device: str, whole: bool = False) -> np.ndarray:
    """Embeds texts with the text model called `name`.

    A model can read only a limited number of words at once. So each sentence is embedded by itself, and a text's vector
    is the mean of its sentences' unit vectors. If `whole` is true, paragraphs take the place of sentences. A sentence
    that is still too long is read in pieces.
    """
    import torch

    model, tokenizer, _ = load_pretrained(name, "AutoTokenizer", "a text model", device)
    is_text_tower = hasattr(model, "get_text_features")
    text_config = getattr(model.config, "text_config", model.config)
    max_tokens = min(512, getattr(text_config, "max_position_embeddings", 512))
    if model.config.model_type.startswith("siglip"):
        # SigLIP 2 was trained on lower case, but its tokenizer keeps capitals.
        texts = [text.lower() for text in texts]
    boundary = _PARAGRAPH_END if whole else _SENTENCE_END
    sentences_by_text = [_readable_pieces(text, boundary, tokenizer, max_tokens) for text in texts]
    sentences = [sentence for group in sentences_by_text for sentence in group]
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


def _readable_pieces(text: str, boundary: re.Pattern[str], tokenizer: Any, max_tokens: int) -> list[str]:
    """Splits a text at each `boundary`, and halves a piece until the model can read the whole piece."""

    def halved(piece: str) -> list[str]:
        if len(piece) == 1 or len(tokenizer(piece)["input_ids"]) <= max_tokens:
            return [piece]
        middle = len(piece) // 2
        last_space = piece.rfind(" ", 0, middle)
        cut = last_space if last_space > middle // 2 else middle  # Chinese, for example, has no spaces
        return halved(piece[:cut].strip()) + halved(piece[cut:].strip())

    sentences = [sentence.strip() for sentence in boundary.split(text) if sentence.strip()]
    return [piece for sentence in sentences for piece in halved(sentence)]


def _warn_of_unknown_script(texts: Sequence[str], model: str) -> None:
    """Warns if texts are in a script, such as Cyrillic, for which the model's tokenizer has no words.

    Such a tokenizer spells the words out as single letters or bytes, or replaces the words by its unknown token. The
    check cannot see that a text in Latin letters is in another language.
    """
    foreign = [text for text in texts if 2 * len(_non_latin_letters(text)) > sum(map(str.isalpha, text))]
    if not foreign:
        return
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    samples = [_non_latin_letters(text)[:50] for text in foreign]
    tokens = [token for sample in samples for token in tokenizer(sample, add_special_tokens=False)["input_ids"]]
    byte_count = len("".join(samples).encode())
    is_spelt_out = 2 * len(tokens) >= byte_count  # a Cyrillic, Greek or Arabic letter has two bytes
    is_unknown = 5 * tokens.count(tokenizer.unk_token_id) > len(tokens)
    if is_spelt_out or is_unknown:
        log.warning(
            "The text model %s has no words for '%s'. The model was probably trained on English, so its descriptions "
            "of the classes will be poor. Give English names with `--descriptions FILE`, or give a multilingual model, "
            "as in `--text-model %s`.",
            model,
            foreign[0][:40],
            MULTILINGUAL_MODEL,
        )


def _non_latin_letters(text: str) -> str:
    return "".join(letter for letter in text if letter.isalpha() and "LATIN" not in unicodedata.name(letter, ""))
