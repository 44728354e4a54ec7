"""Input that could give a wrong result without a word."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import czsl
from czsl.data.dataset import StandardSplit
from czsl.data.names import matched
from czsl.data.source import load, named
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import build_stream
from czsl.training.folds import fold_streams
from tests.builders import write_xlsa

IMPORT = ["data", "import", "--features", "x.csv", "--attributes", "a.csv", "--to", "ds"]


def tables(work, labels, rows=None, header="label,f1,f2,f3", encoding="utf-8"):
    random, width = np.random.RandomState(0), header.count(",")
    lines = [",".join([label, *map(str, random.rand(width).round(3))]) for label in labels for _ in range(4)]
    (work.folder / "x.csv").write_text("\n".join([header, *lines]), encoding=encoding)
    lines = [f"{name},{random.rand():.3f},{random.rand():.3f}" for name in rows or labels]
    (work.folder / "a.csv").write_text("\n".join(["class,a1,a2", *lines]), encoding=encoding)


def imported(work, *flags):
    work.call(*IMPORT, *flags)
    return load(named(str(work.folder / "ds")))[0]


@pytest.mark.parametrize(
    "labels", [["-1", "1", "0"], ["A+", "A-", "A"], ["a", "A", "b"], ["C", "C++", "CD4- T", "CD4+ T"]]
)
def test_different_labels_stay_different_classes(work, labels):
    tables(work, labels, rows=labels[::-1])
    from_arrays = czsl.Dataset.from_arrays(
        np.random.RandomState(0).rand(4 * len(labels), 2),
        np.repeat(labels, 4),
        dict(zip(labels[::-1], np.eye(len(labels)), strict=True)),
    )
    for dataset in (imported(work), from_arrays):
        assert [dataset.class_names[label] for label in dataset.labels] == [*np.repeat(labels, 4)]


@pytest.mark.parametrize(
    ("labels", "rows", "words"),
    [
        (["Owl", "owl", "wren"], ["owl", "wren"], "differ only in spelling"),
        (["-1", "2"], ["1", "2"], "nothing of class '-1'"),
    ],
)
def test_a_label_never_takes_anothers_row(work, labels, rows, words):
    tables(work, labels, rows)
    assert words in work.call(*IMPORT, code=2).err
    with pytest.raises(czsl.InputError):
        czsl.Dataset.from_arrays(np.eye(4 * len(labels)), np.repeat(labels, 4), dict(zip(rows, np.eye(2), strict=True)))


@given(*[st.lists(st.text("aA1.+- _", min_size=1, max_size=4), max_size=6)] * 2)
def test_no_two_names_are_joined_to_one_and_an_exact_one_always_is(names, found):
    places = matched(names, found)
    assert len({*places.values()}) == len(places)
    assert all(found[places[name]] == name for name in names if name in found)


@pytest.mark.parametrize(
    "protocol", [Protocol(tasks=3), Protocol(tasks=4, split="reference"), Protocol("dynamic", 3)], ids=str
)
def test_equal_rows_stay_on_one_side(dataset, protocol):
    copies = np.random.RandomState(0).choice(len(dataset.labels), 600)
    images, unseen = np.r_[np.arange(len(dataset.labels)), copies], dataset.standard.test_unseen
    is_unseen, numbers = np.isin(images, unseen), np.arange(len(images))
    split = StandardSplit(
        *(numbers[x] for x in (~is_unseen & (numbers % 5 > 0), ~is_unseen & (numbers % 5 == 0), is_unseen)), numbers[:0]
    )
    repeated = replace(dataset, features=dataset.features[images], labels=dataset.labels[images], standard=split)
    val, test = (build_stream(repeated, protocol, stage) for stage in ("val", "test"))

    def rows(*parts):
        return {row.tobytes() for part in parts for row in part.features}

    assert not rows(val.train, val.held_out, test.train) & rows(test.held_out)
    for stream in (val, *fold_streams(val, 3, 0)):
        assert not rows(stream.train) & rows(stream.held_out)
    assert len(test.held_out.labels) > 0.17 * len(images)


def test_a_run_whose_repeats_crossed_the_split_is_not_served(tmp_path, dataset):
    features = dataset.features.copy()
    features[1::8] = features[::8]
    run = czsl.train(write_xlsa(tmp_path / "d", replace(dataset, features=features)), "eszsl", on="val", out=tmp_path)
    recipe = run.record.recipe
    assert recipe.digest("val", "cpu") != replace(recipe, data=replace(recipe.data, repeats=False)).digest("val", "cpu")


def test_predict_joins_names_as_import_does_and_checks_the_order_of_attributes(work, dataset):
    names = [f"{number:03}.Bird_Of_{number}" for number in range(40)]
    data = czsl.Dataset.from_arrays(dataset.features, dataset.labels, dataset.attributes, class_names=names)
    czsl.train(data, "eszsl", setting="dynamic", save=work.folder / "m.pt", out=work.folder / "runs")
    np.save(work.folder / "x.npy", dataset.features[::20])
    table = pd.DataFrame(dataset.attributes, [f"bird of {n}" for n in range(40)], [f"a{n}" for n in range(16)])
    predict = ["predict", "--model=m.pt", "--features=x.npy", "--json"]
    table.to_csv(work.folder / "a.csv")
    assert work.call(*predict, "--attributes=a.csv").json["scores"] == pytest.approx(work.call(*predict).json["scores"])
    table.iloc[:, [1, 0, *range(2, 16)]].to_csv(work.folder / "a.csv")
    assert "column 1 holds what was column 2" in work.call(*predict, "--attributes=a.csv", code=2).err
    table.rename(index=lambda name: f"new {name}").to_csv(work.folder / "a.csv")
    assert "cannot be checked" in work.call(*predict, "--attributes=a.csv", code=2).err


def test_two_columns_that_could_be_the_labels_are_asked_about(work):
    tables(work, ["bird,owl", "bird,wren", "fish,cod"], ["owl", "wren", "cod", "bird", "fish"], "category,label,f1,f2")
    (path := work.folder / "x.csv").write_text(path.read_text().replace("f2", "f2,f3"))
    assert "--label-column" in work.call(*IMPORT, code=2).err
    assert imported(work, "--label-column", "label").class_names == ("owl", "wren", "cod")


def test_a_label_column_that_is_not_there_is_refused_in_a_file_of_one_column(work):
    tables(work, ["owl", "wren"])
    np.save(work.folder / "x.npy", np.eye(8))
    (work.folder / "y.txt").write_text("species\n" + "owl\nwren\n" * 4)
    words = [*IMPORT[:3], "x.npy", *IMPORT[4:], "--labels", "y.txt", "--label-column"]
    assert "no column headed 'kind'" in work.call(*words, "kind", code=2).err
    work.call(*words, "species")


def test_a_titled_column_is_dropped_by_its_number(work):
    tables(work, ["owl", "wren"])
    assert imported(work, "--drop", "x.csv:2").about.feature_names == ["f2", "f3"]


@pytest.mark.parametrize("first", ["label", "sample"])
def test_a_header_of_wavelengths_is_not_read_as_data(work, first):
    tables(work, ["owl", "wren"], header=f"{first},400.5,410.5,420.5,430.5")
    if first == "sample":
        assert "--header yes" in work.call(*IMPORT, code=2).err
        assert "'sample'" in work.call(*IMPORT, "--header", "no", code=2).err  # as a class with one image
    assert imported(work, *(["--header", "yes"] if first == "sample" else [])).features.shape == (8, 4)


def test_text_in_another_encoding_is_refused_until_that_is_named(work):
    tables(work, ["сова", "дрозд"], encoding="cp1251")
    assert "--encoding" in work.call(*IMPORT, code=2).err
    assert imported(work, "--encoding", "cp1251").class_names == ("сова", "дрозд")


def test_fine_tuned_features_must_be_asked_for_and_mark_their_results(tmp_path, dataset):
    (write_xlsa(tmp_path / "d", dataset) / "res101.mat").rename(tmp_path / "d" / "res101_finetuned.mat")
    with pytest.raises(czsl.InputError, match="features='res101_finetuned'"):
        czsl.train(tmp_path / "d", "eszsl", out=tmp_path)
    assert "fine-tuned features" in czsl.train(tmp_path / "d", "eszsl", features="res101_finetuned", out=tmp_path).marks
