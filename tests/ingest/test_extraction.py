"""With tiny, randomly initialised models."""

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

import czsl
from czsl.errors import InputError
from czsl.execution.gpus import Gpu, Gpus
from czsl.hashing import digest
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


def test_siglip_2_naflex_takes_images_of_different_shapes(tmp_path):
    torch.manual_seed(0)
    config = hf.Siglip2Config(vision_config={**TOWER, "patch_size": 8}, text_config=BOTH["text_config"])
    model = hf.Siglip2Model(config).eval()
    model.save_pretrained(tmp_path)
    hf.Siglip2ImageProcessor(patch_size=8, max_num_patches=16).save_pretrained(tmp_path)
    random = np.random.RandomState(0)
    images = [Image.fromarray(random.randint(0, 256, shape, np.uint8)) for shape in [(16, 40, 3), (32, 24, 3)]]
    paths = [tmp_path / "wide.png", tmp_path / "tall.png"]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    inputs = hf.AutoImageProcessor.from_pretrained(tmp_path)(images, return_tensors="pt")
    with torch.no_grad():
        expected = model.get_image_features(**inputs).pooler_output
    assert np.allclose(features(paths, tmp_path), expected, atol=1e-5)


def test_features_that_an_earlier_release_cached_are_not_reused(tmp_path):
    saved(tmp_path, "IJepa")
    path = tmp_path / "a.png"
    Image.new("RGB", (8, 8)).save(path)
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns)]
    np.savez(tmp_path / f"{digest([str(tmp_path), stamps])}.npz", features=np.zeros((1, 16)), readable=[True])
    assert extract([path], str(tmp_path), tmp_path, lambda done, total: None).features.any()


def test_features_of_another_white_level_are_not_reused(tmp_path):
    saved(tmp_path, "IJepa")
    path = tmp_path / "a.png"
    Image.fromarray(np.full((8, 8), 1000, np.uint16)).save(path)
    first, second = (
        extract([path], str(tmp_path), tmp_path, lambda done, total: None, white_level=level) for level in (1023, 4095)
    )
    assert not np.allclose(first.features, second.features)


@pytest.fixture(scope="module")
def greys(tmp_path_factory):
    """The same pictures with 8 and with 12 bits, the options that extract them, and a model."""
    folder = tmp_path_factory.mktemp("greys")
    saved(folder / "model", "IJepa")
    random = np.random.RandomState(0)
    rows = ["class,a,b"]
    for name in "uvwxyz":
        rows.append(f"{name},{random.rand():.2f},{random.rand():.2f}")
        for number in range(4):
            grey = random.randint(0, 256, (8, 8), np.uint8)
            for bits, values in (("8", grey), ("12", grey.astype(np.uint16) * 16)):
                (folder / bits / name).mkdir(parents=True, exist_ok=True)
                Image.fromarray(values).save(folder / bits / name / f"{number}.png")
    (folder / "attributes.csv").write_text("\n".join(rows))
    return folder


def extract_command(greys, bits):
    model, attributes = greys / "model", greys / "attributes.csv"
    return ["data", "extract", greys / bits, "--model", model, "--attributes", attributes, "--to=ds"]


def test_a_saved_model_reads_12_bit_images_with_the_white_level_of_its_dataset(work, greys):
    work.call(*extract_command(greys, "12"), "--white-level=4080")
    work.call("train", "--dataset=./ds", "--method=eszsl", "--tasks=2", "--save=m.pt")
    model = czsl.load(work.folder / "m.pt")
    assert np.allclose(model.extract(greys / "12"), model.extract(greys / "8"), atol=1e-5)


def test_extract_asks_for_a_white_level_that_is_in_doubt(work, greys):
    assert "--white-level 4095" in work.call(*extract_command(greys, "12"), code=2).err


def test_extract_and_describe_refuse_a_gpu_that_is_not_there(work, greys):
    assert "no NVIDIA GPU" in work.call(*extract_command(greys, "8"), "--device=cuda", code=2).err
    work.call(*extract_command(greys, "8"), "--device=cpu")
    assert "no NVIDIA GPU" in work.call("data", "describe", "./ds", "--as=names", "--device=cuda", code=2).err


def test_extract_leaves_alone_a_gpu_that_is_full(work, greys, monkeypatch):
    full = Gpu("A100", driver=580, capability=8.0, used=0.99)
    machine = Gpus((full,), torch="2.13.0", cuda="13.0", available=True)
    monkeypatch.setattr(Gpus, "here", lambda: machine)
    assert "someone else is using every GPU" in work.call(*extract_command(greys, "8")).err


def test_a_model_of_8_bit_images_takes_a_white_level(work, greys):
    work.call(*extract_command(greys, "8"))
    work.call("train", "--dataset=./ds", "--method=eszsl", "--tasks=2", "--save=m.pt")
    evaluate = ["evaluate", "--model=m.pt", "--images"]
    assert "--white-level 4095" in work.call(*evaluate, greys / "12", code=2).err
    assert work.call(*evaluate, greys / "12", "--white-level=4080").out == work.call(*evaluate, greys / "8").out
