"""With tiny, randomly initialised models."""

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

from czsl.errors import InputError
from czsl.ingest.extraction import extract
from czsl.ingest.images import find_images, labelled_images
from czsl.ingest.tables import Hints

TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = {**TOWER, "image_size": 32, "patch_size": 8}
BOTH = {"vision_config": VISION, "text_config": {**TOWER, "vocab_size": 50, "bos_token_id": 1, "eos_token_id": 2}}
STAGES = {"hidden_sizes": [8, 8, 8, 16], "depths": [1] * 4}


def image_tower(model, pixels):
    return model.get_image_features(pixel_values=pixels).pooler_output


# Each model's config, and its features as its own classifier takes them.
MODELS = {
    "Segformer": ({**STAGES, "num_attention_heads": [1] * 4}, lambda m, x: m(x).last_hidden_state.mean((2, 3))),
    "PoolFormer": (STAGES, lambda m, x: m(x).last_hidden_state.mean((2, 3))),
    "Cvt": (
        {"embed_dim": [8, 8, 16], "depth": [1, 2, 3], "num_heads": [1] * 3},
        lambda m, x: m(x).cls_token_value[:, 0],
    ),
    "IJepa": (VISION, lambda m, x: m(x).last_hidden_state.mean(1)),
    "ViTMAE": (VISION, lambda m, x: unmasked(m)(x).last_hidden_state[:, 0]),
    "CLIP": ({**BOTH, "projection_dim": 16}, image_tower),
    "Siglip": (BOTH, image_tower),
}


def unmasked(model):
    model.config.mask_ratio = 0.0
    return model


def saved(folder, family):
    torch.manual_seed(0)
    model = getattr(hf, f"{family}Model")(getattr(hf, f"{family}Config")(**MODELS[family][0])).eval()
    model.save_pretrained(folder)
    hf.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return model


def features(paths, model):
    return extract(paths, str(model), None, lambda done, total: None).features


@pytest.mark.parametrize("family", MODELS)
def test_each_family_gives_the_features_that_its_own_classifier_takes(tmp_path, family):
    model, images = saved(tmp_path, family), np.random.RandomState(0).randint(0, 256, (3, 32, 32, 3), np.uint8)
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    with torch.no_grad():
        expected = MODELS[family][1](model, torch.tensor(images).permute(0, 3, 1, 2) / 127.5 - 1)
    assert expected.shape == (3, 16)
    assert np.allclose(features(sorted(tmp_path.glob("*.png")), tmp_path), expected, rtol=1e-3, atol=1e-4)


def test_a_16_bit_image_is_not_turned_white(tmp_path):
    saved(tmp_path, "IJepa")
    grey = np.random.RandomState(0).randint(0, 256, (32, 32), np.uint8)
    Image.fromarray(grey).save(tmp_path / "8.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "16.png")
    assert np.allclose(*features([tmp_path / "8.png", tmp_path / "16.png"], tmp_path), atol=1e-5)


def test_a_timm_model_is_refused_with_the_cure(tmp_path):
    (tmp_path / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}, "num_classes": 2}')
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="pip install timm"):
        features([tmp_path / "a.png"], tmp_path)


@pytest.fixture
def images(tmp_path):
    for name in ("split/train/owl/1.jpg", "split/test/owl/2.jpg", "nested/a/attic/1.jpg", "nested/b/barn/in/1.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "list.csv").write_text("Label;Path\nbarn owl;split/test/owl/2.jpg\nattic;nested/a/attic/1.jpg\n")
    return tmp_path


def test_the_folder_of_a_split_is_no_class(images):
    assert labelled_images(images / "split", Hints())[1] == {"top": ["owl", "owl"]}


def test_images_in_nested_folders_can_be_labelled_by_their_path(images):
    assert labelled_images(images / "nested", Hints())[1]["path"] == ["a/attic", "b/barn/in"]


def test_images_can_be_labelled_by_a_list(images):
    assert labelled_images(images / "list.csv", Hints())[1] == {"top": ["barn owl", "attic"]}


def test_a_label_column_that_the_list_lacks_is_refused(images):
    with pytest.raises(InputError, match="no column headed 'species'"):
        labelled_images(images / "list.csv", Hints(label_column="species"))


def test_a_link_back_to_a_folder_lists_no_image_twice(tmp_path):
    (tmp_path / "owl").mkdir()
    (tmp_path / "owl" / "1.jpg").touch()
    (tmp_path / "owl" / "again").symlink_to(tmp_path / "owl")
    assert find_images(tmp_path) == [tmp_path / "owl" / "1.jpg"]


def test_a_link_to_a_folder_beside_it_is_followed(tmp_path):
    """Listing only one of the two would leave the images' class to the order of the file system."""
    (tmp_path / "owl").mkdir()
    (tmp_path / "owl" / "1.jpg").touch()
    (tmp_path / "bird").symlink_to(tmp_path / "owl")
    assert find_images(tmp_path) == [tmp_path / "bird" / "1.jpg", tmp_path / "owl" / "1.jpg"]


def test_a_models_error_without_a_message_is_named_by_its_type(tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        raise NotImplementedError

    saved(tmp_path, "IJepa")
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    monkeypatch.setattr(hf.IJepaModel, "forward", fail)
    with pytest.raises(InputError, match=r"into vectors \(NotImplementedError\)"):
        features([tmp_path / "a.png"], tmp_path)
