"""A table is read as it was meant, or refused. It is never read as another."""

import csv
import json

import h5py
import numpy as np
import pandas
import pytest
import scipy.io
import torch
from hypothesis import event, given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

from czsl.errors import InputError
from czsl.ingest.descriptions import read_attributes
from czsl.ingest.features import read_features
from czsl.ingest.tables import Hints

NAMES = ["owl", "wren", "tern", "rook", "kite", "swift"]
ATTRIBUTES = np.random.RandomState(0).rand(6, 8).round(3)
FEATURES = np.random.RandomState(1).rand(24, 5).astype(np.float32)
NUMBERS = np.arange(24) % 6
LABELS = [NAMES[number] for number in NUMBERS]


@settings(max_examples=300)
@given(
    shape=st.tuples(st.integers(3, 6), st.integers(2, 8)),
    names=st.sampled_from([NAMES, [*"012345"], [*"123456"], ["сова", "鹪鹩", "a, b", 'c "d"', "é f", "g;h"]]),
    titles=st.sampled_from(["words", "from 0", "from 1", None]),
    values=st.sampled_from(["fractions", "binary", "counts"]),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    forms=st.sets(st.sampled_from(["transposed", "index", "title", "empty rows", "decimal commas", "quoted"])),
    seed=st.integers(0, 99),
)
def test_a_class_table_comes_back_equal_or_is_refused(
    tmp_path_factory, shape, names, titles, values, separator, encoding, forms, seed
):
    random, names = np.random.RandomState(seed), names[: shape[0]]
    matrix = {"fractions": random.rand(*shape).round(2), "binary": random.randint(0, 2, shape)}.get(
        values, random.randint(10, 99, shape)
    )
    point = "," if "decimal commas" in forms else "."
    rows = [[name, *(str(x).replace(".", point) for x in row)] for name, row in zip(names, matrix, strict=True)]
    if titles:
        counted = range(int(titles == "from 1"), shape[1] + int(titles == "from 1"))
        rows.insert(0, ["class", *(f"has {x}" if titles == "words" else str(x) for x in counted)])
    if "transposed" in forms:
        rows = [*map(list, zip(*rows, strict=True))]
    elif "index" in forms and titles:
        rows = [["" if not line else str(line - 1), *row] for line, row in enumerate(rows)]
    if "empty rows" in forms:
        rows = [[], *rows[:2], [""] * len(rows[0]), *rows[2:], []]
    path = tmp_path_factory.getbasetemp() / "table.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        quoting = csv.QUOTE_ALL if "quoted" in forms else csv.QUOTE_MINIMAL
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([["Birds"]] * ("title" in forms) + rows)
    try:
        found = read_attributes(path, names).ordered(names)
    except InputError:
        event("refused")
        assert titles != "words" or names[0].isdecimal() or values == "binary" or "transposed" in forms
        return
    assert np.array_equal(found.vectors, matrix), path.read_text(encoding)


def test_a_matrix_from_pandas_is_not_read_transposed(tmp_path):
    pandas.DataFrame(ATTRIBUTES).to_csv(path := tmp_path / "a.csv")
    assert np.array_equal(read_attributes(path, [*"012345"]).vectors, ATTRIBUTES)
    with pytest.raises(InputError, match="--classes-in"):
        read_attributes(path, [*"123456"])


@pytest.mark.parametrize("extra", [{"image_id": 1000 + np.arange(24)}, {"class_idx": NUMBERS}, {"fold": NUMBERS % 2}])
def test_a_column_that_numbers_things_is_no_feature(tmp_path, caplog, extra):
    pandas.DataFrame(FEATURES).add_prefix("f").assign(label=LABELS, **extra).to_csv(path := tmp_path / "f.csv")
    found = read_features(path)
    assert np.allclose(found.matrix, FEATURES)
    assert found.labels == LABELS
    assert f"'{next(iter(extra))}' is left out" in caplog.text


def test_ids_with_gaps_before_the_names_are_no_attribute(tmp_path):
    pandas.DataFrame(ATTRIBUTES, [[1, 2, 4, 5, 8, 9], NAMES]).to_csv(path := tmp_path / "a.csv", header=False)
    assert np.array_equal(read_attributes(path, NAMES).vectors, ATTRIBUTES)


def test_a_column_in_doubt_is_refused_with_the_flags_that_settle_it(tmp_path):
    pandas.DataFrame(ATTRIBUTES, NAMES).add_prefix("a").assign(size=range(6)).to_csv(path := tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"--drop 'size'.*--keep 'size'"):
        read_attributes(path, NAMES)
    assert read_attributes(path, NAMES, Hints(drop=["size"])).vectors.shape == (6, 8)
    assert read_attributes(path, NAMES, Hints(keep=["size"])).columns[-1] == "size"


@pytest.mark.parametrize(("encoding", "names"), [("cp1251", ["сова", "грач"]), ("gbk", ["猫头鹰", "燕鸥"])])
def test_another_encoding_is_never_garbled_in_silence(tmp_path, caplog, encoding, names):
    (path := tmp_path / "a.csv").write_text(f"class,a,b\n{names[0]},0.5,1\n{names[1]},1,0.2\n", encoding)
    assert read_attributes(path, names, Hints(encoding=encoding)).names == names
    assert "--encoding" not in caplog.text
    try:
        read_attributes(path)
    except InputError as error:
        assert "--encoding" in str(error)
    else:
        assert "--encoding" in caplog.text


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["train/x"], file["train/y"] = FEATURES, NUMBERS


TENSORS = {"x": torch.tensor(FEATURES), "y": torch.tensor(NUMBERS)}
WRITERS = {
    "h5": write_hdf5,
    "mat": lambda path: scipy.io.savemat(path, {"X": FEATURES.T, "Y": NUMBERS}),
    "parquet": lambda path: pandas.DataFrame(FEATURES).add_prefix("f").assign(label=NUMBERS).to_parquet(path),
    "pq": lambda path: pandas.DataFrame({"embedding": [*FEATURES], "label": NUMBERS}).to_parquet(path),
    "safetensors": lambda path: save_file(TENSORS, path),
    "pt": lambda path: torch.save(TENSORS, path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_features_in_the_formats_of_the_field(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"f.{suffix}")
    found = read_features(path)
    assert np.array_equal(found.matrix, FEATURES)
    assert found.labels == [*map(str, NUMBERS)]


def test_two_matrices_need_a_name(tmp_path):
    torch.save({**TENSORS, "logits": torch.ones(24, 6)}, path := tmp_path / "f.pt")
    with pytest.raises(InputError, match="--features-array"):
        read_features(path)
    assert np.array_equal(read_features(path, hints=Hints(features_array="x")).matrix, FEATURES)


def test_nothing_is_unpickled(tmp_path):
    path = tmp_path / "f.pt"
    torch.save({"x": pandas.DataFrame(FEATURES)}, path)
    with pytest.raises(InputError, match="unpickles nothing"):
        read_features(path)


@pytest.mark.parametrize("read", [read_features, lambda path: read_attributes(path, NAMES)])
@pytest.mark.parametrize(
    ("suffix", "advice"),
    [(".pkl", "Open it yourself, and [a-z]"), (".rds", "Instead, [a-z]"), (".xlsx", "as CSV"), (".zip", "Unpack")],
)
def test_a_file_of_another_kind_is_refused_with_what_to_do(tmp_path, read, suffix, advice):
    (path := tmp_path / f"f{suffix}").write_bytes(b"1")
    with pytest.raises(InputError, match=advice):
        read(path)


def test_attributes_as_json_or_as_a_matrix_beside_a_list(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(dict(zip(NAMES, ATTRIBUTES.tolist(), strict=True))))
    (listed := tmp_path / "classes.txt").write_text("".join(f"{n + 1:6}\t{name}\n" for n, name in enumerate(NAMES)))
    np.savetxt(tmp_path / "a.txt", ATTRIBUTES)
    np.save(tmp_path / "a.npy", ATTRIBUTES.T)
    for name in ("a.json", "a.txt", "a.npy"):
        found = read_attributes(tmp_path / name, NAMES[::-1], Hints(class_names=listed)).ordered(NAMES)
        assert np.array_equal(found.vectors, ATTRIBUTES)
    with pytest.raises(InputError, match="--class-names"):
        read_attributes(tmp_path / "a.txt", NAMES)


def test_predict_matches_columns_by_name(work):
    table = pandas.DataFrame(ATTRIBUTES, NAMES).add_prefix("a")
    images = pandas.DataFrame(ATTRIBUTES[NUMBERS, :5] + FEATURES / 20).add_prefix("f").assign(label=LABELS)
    for name, frame in {"a": table, "f": images}.items():
        frame.to_csv(work.folder / f"{name}.csv")
        frame.iloc[:, ::-1].to_csv(work.folder / f"{name}-reversed.csv")
    work.call("data", "import", "--features", "f.csv", "--attributes", "a.csv", "--to", "birds")
    work.call("train", "--dataset", "./birds", "--method", "gp-lda", "--tasks", 2, "--save", "m.pt")
    predict = ["predict", "--model", "m.pt", "--json", "--features"]
    plain = work.call(*predict, "f.csv", "--attributes", "a.csv").json
    assert plain["predictions"] == LABELS
    assert work.call(*predict, "f-reversed.csv", "--attributes", "a-reversed.csv").json == plain
