import shutil

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache

from czsl.data.source import load, named
from czsl.errors import InputError
from czsl.ingest import array_files, extraction, features
from czsl.ingest.descriptions import read_attributes
from czsl.ingest.tables import Hints

NAMES = ["Black_Tern", "Café Wren", "Rook"]
CLEAN = "class,size,dark,wet\nBlack_Tern,1.5,0.25,1\nCafé Wren,-2,0.5,0\nRook,3,0.125,1\n"
VALUES = [[1.5, 0.25, 1], [-2, 0.5, 0], [3, 0.125, 1]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "semicolons and decimal commas": GERMAN,
    "separator line": "sep=;\r\n" + GERMAN.replace("\n", "\r\n"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title and note": f"Birds of 2020,,,\n,,,\n{CLEAN}\nSource: a book\n",
    "blank rows and spare columns": "".join(f",{line},,\n,,,,,,\n" for line in CLEAN.splitlines()),
    "case and spaces": CLEAN.upper().replace("_", " ").replace(",", " , "),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "quoted decimal commas": '"' + GERMAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "row numbers": "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    "numbered columns": CLEAN.replace("class,size,dark,wet", ",0,1,2"),
    "names last": "a,b,c,class,notes\n1.5,0.25,1,Black_Tern,\n-2,0.5,0,Café Wren,rare\n3,0.125,1,Rook",
    "no header": CLEAN.partition("\n")[2],
    "transposed": "\n".join(map(",".join, zip(*(line.split(",") for line in CLEAN.splitlines()), strict=True))),
    "percent, truth and minus": CLEAN.replace("0.25", "25%").replace(",1\n", ",TRUE\n").replace("-", "−"),
}


def table(tmp_path, content, names=NAMES, **options):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_attributes(tmp_path / "t.csv", names, Hints(**options))


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    found = table(tmp_path, SAVED[form])
    assert found.names == NAMES
    assert found.vectors.tolist() == VALUES
    if form != "transposed":
        assert table(tmp_path, SAVED[form], None).vectors.tolist() == VALUES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.5", ""), "'Café Wren' has no value in column 'dark'"),
        (CLEAN.replace("0.5", "nan"), "class 'Café Wren', column 'dark'. is not a finite"),
        (CLEAN.replace("0.5", "n/a"), "'n/a' .* is not a number"),
        (CLEAN.replace("Rook", "Rock"), "nothing of class 'Rook'. It has 'rock'"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN + "ROOK,1,1,1\n", "twice, on lines 4 and 5"),
        (CLEAN.replace("0.5", "0,5"), "line 3: class 'Café Wren' has 5 cells"),
        (GERMAN.replace("-2", "1.200"), "--decimal"),
        ("class;a\nBlack Tern;1,200\nCafé Wren;3\nRook;4", "could group thousands"),
        (b"PK\x03\x04\x00\x00", "save it as CSV"),
    ],
)
def test_a_doubtful_table_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, content)


def test_a_number_with_both_marks_leaves_no_doubt(tmp_path):
    for number in ("1,300.5", "1.300,5"):
        assert table(tmp_path, f"class;a\nBlack Tern;{number}\nCafé Wren;3\nRook;4").vectors[0, 0] == 1300.5


@pytest.mark.parametrize("line", [2, 3])
@pytest.mark.parametrize(("row", "column"), [("x,,2,5", "a"), ("x,4,2,", "c")])
def test_an_empty_feature_is_an_error_wherever_it_is(tmp_path, line, row, column):
    lines = ["label,a,b,c", "x,4,2,5", "x,4,2,5"]
    lines[line - 1] = row
    (tmp_path / "f.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"line {line} has no value in column {column}"):
        features.read_features(tmp_path / "f.csv")


def test_the_decimal_mark_can_be_given(tmp_path):
    content = "class;a\nBlack Tern;1,200\nCafé Wren;3\nRook;4"
    assert [table(tmp_path, content, decimal=mark).vectors[0, 0] for mark in ",."] == [1.2, 1200]


@pytest.fixture
def inputs(work):
    matrix, labels = np.random.RandomState(0).rand(15, 4).round(3), np.array(NAMES[::-1] * 5)
    rows = [",".join(map(str, row)) for row in matrix]
    np.savez(work.folder / "f.npz", features=matrix, labels=labels)
    np.save(work.folder / "f.npy", matrix)
    files = {
        "a.csv": CLEAN,
        "labels.txt": "\n".join(["species", *labels]),
        "bare.csv": "\n".join(rows),
        "pandas.csv": "\n".join([",0,1,2,3,label", *(f"{i},{row},{labels[i]}" for i, row in enumerate(rows))]),
        "excel.csv": "\n".join(
            [
                "My features",
                "",
                "Class;a;b;c;d",
                *(f"{labels[i]};{row.replace(',', ';').replace('.', ',')}" for i, row in enumerate(rows)),
            ]
        ),
    }
    for name, text in files.items():
        (work.folder / name).write_text(text)
    return matrix, labels


@pytest.mark.parametrize(
    "given", ["f.npz", "f.npy --labels labels.txt", "bare.csv --labels labels.txt", "pandas.csv", "excel.csv"]
)
def test_features_are_joined_to_attributes_by_name(work, inputs, given):
    work.call("data", "import", "--features", *given.split(), "--attributes", "a.csv", "--to", "own")
    dataset, _ = load(named(str(work.folder / "own")))
    np.testing.assert_allclose(dataset.features, inputs[0], rtol=1e-6)
    assert [dataset.class_names[label] for label in dataset.labels] == list(inputs[1])
    np.testing.assert_allclose(dataset.attributes, VALUES / np.linalg.norm(VALUES, axis=1, keepdims=True), rtol=1e-6)


def test_an_import_does_not_replace_a_dataset(work, inputs):
    words = ["data", "import", "--features", "f.npz", "--attributes", "a.csv", "--to", "own"]
    work.call(*words)
    assert "already holds" in work.call(*words, code=2).err


def test_texts_and_roles(work, inputs):
    (work.folder / "d.csv").write_text(
        'class,text\nrook,"A black crow, large"\nblack tern,A black gull\ncafé wren,Tiny'
    )
    (work.folder / "r.csv").write_text("Rook;Unseen\nBlack Tern;train\nCafé Wren;val")
    work.call(
        "data",
        "import",
        "--features",
        "f.npz",
        "--attributes",
        "a.csv",
        "--descriptions",
        "d.csv",
        "--roles",
        "r.csv",
        "--to",
        "own",
    )
    dataset, _ = load(named(str(work.folder / "own"), attributes="text"))
    assert (dataset.attributes @ dataset.attributes.T > 0).tolist() == [[1, 0, 1], [0, 1, 0], [1, 0, 1]]
    assert set(dataset.labels[dataset.standard.test_unseen]) == {2}
    assert list(dataset.standard.validation_classes) == [1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (np.where(np.arange(15)[:, None] == 4, np.inf, x), y), "row 5 (class 'Café Wren')"),
        (lambda x, y: (x[:8], y[:8]), "'Black_Tern' has 2 usable images"),
        (lambda x, y: (x.T, y), "transposed"),
        (lambda x, y: (x, y.astype(object)), "unpickles nothing"),
        (lambda x, y: (x, np.arange(15) % 3 + 10), "joined by name"),
        (lambda x, y: (np.zeros((15, 99)), y), "over the limit"),
    ],
)
def test_bad_features_name_the_cause_and_write_nothing(work, inputs, change, message, monkeypatch):
    monkeypatch.setattr(array_files, "MAX_FEATURE_VALUES", 1000)
    np.savez(work.folder / "f.npz", **dict(zip(("features", "labels"), change(*inputs), strict=True)))
    assert (
        message
        in work.call("data", "import", "--features", "f.npz", "--attributes", "a.csv", "--to", "own", code=2).err
    )
    assert not (work.folder / "own").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("model", "width"), [("microsoft/resnet-50", 2048), ("facebook/dinov2-small", 384)])
def test_extraction_resumes_and_lists_unreadable_images(work, real_data, monkeypatch, model, width):
    if not try_to_load_from_cache(model, "model.safetensors"):
        pytest.skip(f"{model} has not been downloaded")
    for folder in sorted((real_data / "photos" / "images").iterdir())[:3]:
        (work.folder / "images" / folder.name).mkdir(parents=True)
        for image in sorted(folder.iterdir())[:4]:
            shutil.copyfile(image, work.folder / "images" / folder.name / image.name)
    (work.folder / "images" / folder.name / "broken.jpg").write_text("no image")
    words = [
        "data",
        "extract",
        "images",
        "--attributes",
        real_data / "photos" / "attributes.csv",
        "--model",
        model,
        "--to",
        "own",
    ]
    batches, original = [], extraction._Backbone.features

    def interrupted_once(self, images):
        batches.append(len(images))
        if len(batches) == 2:
            raise KeyboardInterrupt
        return original(self, images)

    monkeypatch.setattr(extraction, "BATCH", 8)
    monkeypatch.setattr(extraction._Backbone, "features", interrupted_once)
    work.call(*words, code=130)
    assert "broken.jpg" in work.call(*words).err
    assert batches == [8, 4, 4]
    dataset, _ = load(named(str(work.folder / "own")))
    assert dataset.features.shape == (12, width)
    centred = dataset.features - dataset.features.mean(axis=0)
    nearest = (centred @ centred.T - 1e9 * np.eye(12)).argmax(axis=1)
    assert np.mean(dataset.labels[nearest] == dataset.labels) > 0.7
