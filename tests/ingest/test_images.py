import numpy as np
import pytest

import czsl
from czsl.errors import InputError
from czsl.ingest.features import read_features
from czsl.ingest.images import labelled_images
from czsl.ingest.tables import Hints


def touch(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train", "seg_test"),
        ("training_set", "test_set"),
        ("TrainImages", "TestImages"),
        ("trainset", "testset"),
        ("train2017", "test2017"),
        ("train_val", "test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
    ],
)
def test_the_folders_of_a_split_may_have_longer_names(tmp_path, train, test):
    touch(tmp_path, [f"{test}/owl/1.png", f"{train}/owl/2.png"])
    _, readings, parts = labelled_images(tmp_path, Hints())
    assert parts == ["test", "train"]
    assert readings == {"top": ["owl", "owl"]}


def test_a_split_is_found_deep_in_the_folders(tmp_path):
    touch(tmp_path, ["birds/v2/test/owl/1.png", "birds/v2/train/owl/2.png"])
    assert labelled_images(tmp_path, Hints())[2] == ["test", "train"]


def test_classes_whose_names_hold_train_or_test_are_no_split(tmp_path):
    touch(tmp_path, ["bullet_train/a/1.png", "freight_train/a/1.png", "test_tube/a/1.png"])
    assert labelled_images(tmp_path, Hints())[2] is None


def test_files_of_features_are_a_split_by_their_longer_names(tmp_path):
    for name in ("test_features", "train_features"):
        np.savez(tmp_path / name, features=np.ones((2, 3)), labels=["owl", "wren"])
    assert read_features(tmp_path).parts == ["test", "test", "train", "train"]


def test_a_split_beside_another_folder_is_not_pooled(tmp_path):
    outer = ("seg_train", "seg_test", "extra")
    touch(tmp_path / "images", [f"{folder}/{name}/1.png" for folder in outer for name in ("owl", "wren")])
    (tmp_path / "attributes.csv").write_text("class,a,b\nowl,0.5,0.25\nwren,0.75,0.125\n")
    with pytest.raises(InputError, match="seem to hold a split"):
        czsl.extract_dataset(tmp_path / "images", attributes=tmp_path / "attributes.csv", to=tmp_path / "ds")


@pytest.mark.parametrize("header", ["", "path\n"])
def test_a_list_of_paths_is_labelled_by_its_folders(tmp_path, header):
    paths = ["cub/images/barn owl/1.png", "cub/images/wren/a, b.png", "cub/images/wren/2.png"]
    touch(tmp_path, [*paths, "cub/images/rook/unlisted.png"])
    (tmp_path / "session.txt").write_text(header + "\n".join(paths))
    images, readings, _ = labelled_images(tmp_path / "session.txt", Hints())
    assert images == [tmp_path / path for path in paths]
    assert readings == {"top": ["barn owl", "wren", "wren"]}


def test_a_list_of_paths_keeps_its_split(tmp_path):
    paths = ["data/train/owl/1.png", "data/test/owl/2.png"]
    touch(tmp_path, paths)
    (tmp_path / "all.txt").write_text("\n".join(paths))
    assert labelled_images(tmp_path / "all.txt", Hints())[1:] == ({"top": ["owl", "owl"]}, ["train", "test"])


@pytest.mark.parametrize(("text", "line"), [("owl/1.png\nowl/2.png\n", 2), ("owl/2.png\nowl/1.png\n", 1)])
def test_a_listed_image_that_is_missing_is_refused(tmp_path, text, line):
    touch(tmp_path, ["owl/1.png"])
    (tmp_path / "all.txt").write_text(text)
    with pytest.raises(InputError, match=f"line {line}: there is no image"):
        labelled_images(tmp_path / "all.txt", Hints())


@pytest.mark.parametrize("folders", [("train", "test", "test_hard"), ("train_1", "train_2", "test")])
def test_a_table_of_paths_with_an_incomplete_split_is_refused(tmp_path, folders):
    names = [f"{folder}/{number}.png" for folder in folders for number in range(2)]
    touch(tmp_path, names)
    (tmp_path / "table.csv").write_text("".join(f"{name},owl\n" for name in names))
    with pytest.raises(InputError, match="seem to hold a split"):
        labelled_images(tmp_path / "table.csv", Hints())


def test_a_stray_image_does_not_hide_a_split_within_the_classes(tmp_path):
    touch(tmp_path, ["owl/cover.png", "owl/train/1.png", "owl/test/1.png", "wren/train/1.png", "wren/test/1.png"])
    with pytest.raises(InputError, match="seem to hold a split"):
        labelled_images(tmp_path, Hints())
