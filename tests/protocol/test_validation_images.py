"""Which images are validation images and shots, and which classes a list of numbers means."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import czsl

LABELS = np.repeat(np.arange(6), 40)
PARTS = np.tile(["train"] * 24 + ["val"] * 8 + ["test"] * 8, 6)
FEATURES = np.random.RandomState(0).rand(240, 5)
ATTRIBUTES = np.random.RandomState(1).rand(6, 4)


@pytest.fixture(scope="module")
def with_validation():
    return czsl.Dataset.from_arrays(FEATURES, LABELS, ATTRIBUTES, split=PARTS)


@pytest.mark.parametrize("seed", [None, 7])
def test_given_validation_images_are_the_validation_images(with_validation, seed):
    split = czsl.load_split(with_validation, "val", tasks=2, validation_seed=seed)
    assert set(PARTS[split.scored]) == {"val"}
    assert set(PARTS[split.train]) == {"train"}
    assert len(split.scored) == 48


def test_a_test_run_trains_on_the_given_validation_images_too(with_validation):
    assert set(PARTS[czsl.load_split(with_validation, "test", tasks=2).train]) == {"train", "val"}


def test_in_the_dynamic_setting_the_seen_classes_keep_their_given_validation_images(with_validation):
    split = czsl.load_split(with_validation, "val", setting="dynamic", tasks=2)
    seen = np.isin(LABELS[split.scored], LABELS[split.train])
    assert set(PARTS[split.scored[seen]]) == {"val"}


def test_given_validation_images_survive_the_datasets_files_and_the_caption_says_so(with_validation, tmp_path):
    flags = {"tasks": 2, "trials": 0, "seeds": 1, "in_process": True, "no_mlflow": True, "out": tmp_path}
    found = czsl.compare(with_validation, ["eszsl", "gp-lda"], on="val", **flags)
    assert set(PARTS[found.runs[0].predictions.image]) == {"val"}
    assert "does not cover which images are validation images" in found.to_dict()["covers"]


def test_folds_are_refused_where_the_validation_images_were_given(with_validation, tmp_path):
    with pytest.raises(czsl.InputError, match="own validation images"):
        czsl.train(with_validation, "eszsl", tasks=2, folds=3, out=tmp_path)


@given(shots=st.integers(2, 20), seed=st.integers(0, 1000))
def test_a_run_and_its_validation_use_the_shots_and_no_other_labelled_image(dataset, shots, seed):
    flags = {"classes": 9, "tasks": 3, "shots": shots, "validation_seed": seed}
    tested, validated = (czsl.load_split(dataset, on, **flags) for on in ("test", "val"))
    assert np.bincount(dataset.labels[tested.train]).tolist() == [shots] * 9
    assert sorted([*validated.train, *validated.scored]) == sorted(tested.train)
    assert np.array_equal(tested.scored, czsl.load_split(dataset, classes=9, tasks=3).scored)


def test_more_shots_than_a_class_has_are_refused(dataset):
    with pytest.raises(czsl.InputError, match="has 64 usable images and needs 65"):
        czsl.load_split(dataset, shots=65)


def first_task(names, order):
    data = czsl.Dataset.from_arrays(FEATURES, LABELS, ATTRIBUTES, class_names=names)
    return czsl.load_split(data, tasks=2, class_order=order).tasks[0]


BIRDS = ["002.b", "003.c", "005.e", "001.a", "004.d", "006.f"]


@pytest.mark.parametrize("order", [["001", "002", "003", "004", "005", "006"], [1, 2, 3, 4, 5, 6]])
def test_numbers_that_could_be_positions_or_parts_of_names_are_refused(order):
    with pytest.raises(czsl.InputError, match=r"could mean the class '001\.a', or the class at that position"):
        first_task(BIRDS, order)


def test_numbers_that_can_only_be_parts_of_names_are_matched_to_the_names():
    names = ["020.b", "030.c", "050.e", "010.a", "040.d", "060.f"]
    assert first_task(names, ["010", "020", "030", "040", "050", "060"]) == ["010.a", "020.b", "030.c"]


def test_numbers_from_zero_are_positions():
    assert first_task(BIRDS, [5, 4, 3, 2, 1, 0]) == ["006.f", "004.d", "001.a"]


def test_a_dataset_in_memory_can_be_checked(with_validation):
    assert czsl.check_dataset(with_validation).facts["images"] == 240
