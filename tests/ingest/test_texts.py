"""With a tiny, randomly initialised SigLIP whose tokenizer keeps capitals, as that of SigLIP 2 does."""

import json

import numpy as np
import pytest
import transformers as hf
from huggingface_hub import try_to_load_from_cache
from tokenizers import Tokenizer, models, pre_tokenizers

from czsl.errors import InputError
from czsl.ingest import texts
from czsl.ingest.descriptions import read_texts

WORDS = ["[UNK]", "[PAD]", "a", "A", "photo", "of", ".", "owl", "Owl", "wren", "bird", "сова"]
MAX_TOKENS = 8


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("siglip")
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.SiglipConfig(
        text_config={**tower, "vocab_size": len(WORDS), "max_position_embeddings": MAX_TOKENS},
        vision_config={**tower, "image_size": 8, "patch_size": 8},
    )
    hf.set_seed(0)
    hf.SiglipModel(config).save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="[UNK]", pad_token="[PAD]", model_input_names=["input_ids"]
    ).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("BayBreastedWarbler", "bay breasted warbler"),
        ("PlayingAGame", "playing a game"),
        ("n02085620-Japanese_spaniel", "japanese spaniel"),
        ("001.Black_footed_Albatross", "black footed albatross"),
        ("iPod", "ipod"),
        ("McIntosh", "mcintosh"),
        ("Chevrolet TrailBlazer SS", "chevrolet trailblazer ss"),
    ],
)
def test_a_prompt_holds_the_words_of_a_name(name, words):
    assert texts.prompted(name) == f"a photo of a {words}."


def test_siglip_reads_lower_case(model):
    capitals, lower_case = texts.embed(["A photo of a Owl.", "a photo of a owl."], model, "cpu")
    assert np.allclose(capitals, lower_case, atol=1e-6)


def test_a_list_of_sentences_gives_the_mean_of_its_sentences(tmp_path, model):
    sentences = ["a photo of a bird.", "a bird", "a photo of a owl."]
    (tmp_path / "texts.json").write_text(json.dumps({"owl": sentences}))
    found = texts.from_texts(read_texts(tmp_path / "texts.json", ["owl"]), model, "cpu")
    assert np.allclose(found.vectors[0], texts.embed(sentences, model, "cpu").mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("start", ["a bird " * MAX_TOKENS, "a bird. " * 200], ids=["long sentence", "many sentences"])
def test_the_end_of_a_long_text_counts(model, start):
    owl, wren = texts.embed([f"{start}owl", f"{start}wren"], model, "cpu")
    assert np.abs(owl - wren).max() > 1e-5


def test_a_description_that_is_no_text_is_refused(tmp_path):
    (tmp_path / "texts.json").write_text('{"owl": null}')
    with pytest.raises(InputError, match="must be a text, or a list of texts"):
        read_texts(tmp_path / "texts.json", ["owl"])


@pytest.mark.parametrize(("name", "warns"), [("猫头鹰", True), ("Сова", False), ("Café", False)])
def test_a_name_in_a_script_that_the_model_does_not_know_is_reported(model, caplog, name, warns):
    texts.from_names(["owl", name], model, prompts=(), device="cpu")
    assert ("trained on English" in caplog.text) == warns


@pytest.mark.parametrize("names", [["美洲金翅雀", "白鹈鹕"], ["Щегол", "Пеликан"]])
def test_the_default_model_is_reported_for_chinese_and_russian(caplog, names):
    if not try_to_load_from_cache(texts.DEFAULT_MODEL, "spiece.model"):
        pytest.skip(f"{texts.DEFAULT_MODEL} is not in Hugging Face's cache.")
    texts._warn_of_unknown_script(names, texts.DEFAULT_MODEL)
    assert "trained on English" in caplog.text
