import shutil

import h5py
import numpy as np
import pytest
import scipy.io

from czsl.data.source import load, named
from czsl.errors import InputError
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import build_stream
from tests.builders import write_xlsa


def read(folder, **files):
    return load(named(str(folder), **files))[0]


def as_version_7_3(path):
    variables = {name: value for name, value in scipy.io.loadmat(path).items() if not name.startswith("__")}
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if value.dtype == object:
                texts = (np.frombuffer(str(cell[0]).encode("utf-16-le"), "<u2")[:, None] for cell in value.ravel())
                references = [file.create_dataset(f"#refs#/{i}", data=text).ref for i, text in enumerate(texts)]
                file.create_dataset(name, data=[references], dtype=h5py.ref_dtype)
            else:
                file[name] = value.T.astype(float)


@pytest.mark.parametrize("form", ["plain", "row vectors", "narrow", "rows", "v7.3", "unsorted"])
def test_every_form_reads_the_same(tmp_path, dataset, form):
    trainval = dataset.standard.trainval + 1
    changes = {
        "row vectors": {"labels": dataset.labels[None] + 1, "trainval_loc": trainval[None]},
        "narrow": {"labels": (dataset.labels + 1).astype(np.uint8), "trainval_loc": trainval.astype(np.uint16)},
        "rows": {"features": dataset.features.astype(float), "att": dataset.attributes},
        "unsorted": {"trainval_loc": trainval[::-1]},
    }
    folder = write_xlsa(tmp_path / "own", dataset, **changes.get(form, {}))
    for path in folder.iterdir() if form == "v7.3" else ():
        as_version_7_3(path)
    assert read(folder).fingerprint == dataset.fingerprint
    assert read(folder).class_names == dataset.class_names


def spoilt(array, index):
    array = array.astype(float)
    array[index] = np.nan
    return array.T


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"labels": d.labels}, "from 1.*entry 1 is 0"),
        (lambda d: {"trainval_loc": d.standard.trainval - 1}, "trainval_loc.*from 1"),
        (lambda d: {"features": spoilt(d.features, 90)}, "image 91 .class 'synthetic 2'"),
        (lambda d: {"att": spoilt(d.attributes, 4)}, "class 'synthetic 5'"),
        (lambda d: {"att": d.attributes[:39].T, "allclasses_names": None}, "label 40.*only 39"),
        (lambda d: {"labels": d.labels[:-1] + 1}, "3200 images but 3199 labels"),
        (lambda d: {"test_seen_loc": d.standard.trainval[:9] + 1}, "listed twice"),
        (lambda d: {"test_unseen_loc": None}, "no variable 'test_unseen_loc'"),
    ],
)
def test_a_fault_is_named(tmp_path, dataset, change, message):
    with pytest.raises(InputError, match=message):
        read(write_xlsa(tmp_path / "own", dataset, **change(dataset)))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"<!DOCTYPE html>", "web page"), (b"version https://git-lfs.github.com/spec/v1", "LFS"), (b"", "damaged")],
)
def test_an_impostor_is_named(tmp_path, dataset, content, message):
    (write_xlsa(tmp_path / "own", dataset) / "res101.mat").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "own")


@pytest.fixture
def fine_tuned(work, dataset):
    """The folder ./own, whose only features are fine-tuned."""
    folder = write_xlsa(work.folder / "own", dataset)
    return (folder / "res101.mat").rename(folder / "res101_finetuned.mat")


def test_check_refuses_fine_tuned_features_that_were_not_asked_for(work, fine_tuned):
    assert "only fine-tuned" in work.call("data", "check", "./own", code=2).err


def test_check_describes_the_features_that_were_asked_for(work, fine_tuned):
    facts = work.call("data", "check", "./own", "--features", "res101_finetuned", "--json").json
    assert facts["images"] == 3200
    assert facts["unseen_classes"] == 10


def test_check_asks_which_of_several_features_to_use(work, fine_tuned):
    for name in ("vit.mat", "dino.mat"):
        shutil.copy(fine_tuned, fine_tuned.with_name(name))
    assert "Choose with --features" in work.call("data", "check", "./own", code=2).err


def test_check_warns_of_descriptions_that_cannot_tell_classes_apart(work, dataset):
    attributes = dataset.attributes.copy()
    attributes[3] = 0
    attributes[6] = attributes[5]
    write_xlsa(work.folder / "own", dataset, att=attributes.T)
    said = work.call("data", "check", "./own", "--json").err
    assert "synthetic 4 is all zero" in said
    assert "the same description" in said


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("SUN", (580, 65, 72)),
        ("SUN-2019", (580, 65, 72)),
        ("CUB", (100, 50, 50)),
        ("AWA1", (27, 13, 10)),
        ("AWA2", (27, 13, 10)),
        ("APY", (15, 5, 12)),
    ],
)
def test_every_generation_of_split_file_keeps_test_images_from_trials(tmp_path, real_data, name, roles):
    """The labels are not in these files, so each role's images are dealt to that role's classes."""
    folder = shutil.copytree(real_data / "splits" / name, tmp_path / "own", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    file = scipy.io.loadmat(folder / "att_splits.mat")
    parts = {part: file[part].ravel().astype(int) - 1 for part in file if part.endswith("_loc")}
    count = sum(len(parts[part]) for part in ("trainval_loc", "test_seen_loc", "test_unseen_loc"))
    classes = np.arange(sum(roles))
    if "val_loc" not in parts:
        names, listed = (
            [str(n[0]) for n in file["allclasses_names"].ravel()],
            (folder / "valclasses1.txt").read_text().split(),
        )
        classes = np.roll(np.argsort([n in listed for n in names], kind="stable"), -roles[2])
        parts["val_loc"] = parts["trainval_loc"][: 16 * roles[1]]
    train, val, unseen = np.split(classes, np.cumsum(roles)[:2])
    labels = np.resize(train, count)
    for part, group in (("val_loc", val), ("test_unseen_loc", unseen)):
        labels[parts[part]] = np.resize(group, len(parts[part]))
    scipy.io.savemat(folder / "res101.mat", {"features": np.arange(count)[None], "labels": labels + 1})

    stream = build_stream(read(folder), Protocol("offline", 1), "val")
    assert stream.schedule.unseen.tolist() == [[roles[0], roles[0] + roles[1]]]
    assert set(np.r_[stream.train.features, stream.held_out.features].ravel()) == set(parts["trainval_loc"])
