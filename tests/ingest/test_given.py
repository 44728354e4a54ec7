"""What the user gave with their data is used: roles, a split, a scale. The cases are those of the reference data."""

import numpy as np
import pandas
import pytest

import czsl
from czsl.data.inspection import unlike_scales
from czsl.ingest.given_split import part_in_name
from tests.builders import write_xlsa

IMPORT = ["data", "import", "--features=features.npz", "--attributes=attributes.csv", "--to=ds"]
NAMES = ["ant", "bee", "cat", "dog", "eel", "fox"]
LABELS, TEST = np.repeat(NAMES, 10), np.arange(60) % 10 >= 7
FEATURES = np.random.RandomState(0).rand(60, 4).round(4)


@pytest.fixture
def imported(tmp_path):
    table = pandas.DataFrame(np.random.RandomState(1).rand(6, 3), NAMES, ["a", "b", "c"]).rename_axis("class")
    table.to_csv(tmp_path / "attributes.csv")

    def imported(features, labels=None, **options):
        attributes = tmp_path / "attributes.csv"
        return czsl.import_dataset(features, labels, to=tmp_path / "ds", attributes=attributes, **options).folder

    return imported


def table(**columns):
    return pandas.DataFrame({"label": LABELS, **columns, **{f"f{n}": FEATURES[:, n] for n in range(4)}})


def write(layout, folder):
    """Returns the features' path, the labels' and any options."""
    words, path = np.where(TEST, "Test", "train"), folder / "f.npz"
    sides = {"train": ~TEST, "test": TEST}
    columns = {
        "words": {"Set": words},
        "untitled": {"where": words},
        "flag": {"is_train": 1 - TEST},
        "named": {"x": words},
    }
    if layout in columns:
        table(**columns[layout]).to_csv(folder / "f.csv", index=False)
        return folder / "f.csv", None, {"split_column": "X"} if layout == "named" else {}
    if layout == "parquet":
        pandas.DataFrame({"label": LABELS, "split": words, "v": [*FEATURES]}).to_parquet(folder / "f.parquet")
        return folder / "f.parquet", None, {}
    if layout == "beside the labels":
        np.save(folder / "f.npy", FEATURES)
        table(split=words)[["label", "split"]].to_csv(folder / "l.csv", index=False)
        return folder / "f.npy", folder / "l.csv", {}
    if layout == "folders":
        for side, rows in sides.items():
            (folder / "f" / side).mkdir(parents=True)
            for name in NAMES:
                np.save(folder / "f" / side / f"{name}.npy", FEATURES[rows & (name == LABELS)])
        return folder / "f", None, {}
    if layout == "vector":
        np.savez(path, features=FEATURES, labels=LABELS, is_test=TEST)
    else:
        x, y = layout.split()
        np.savez(
            path,
            **{
                name.format(side): array[rows]
                for side, rows in sides.items()
                for name, array in ((x, FEATURES), (y, LABELS))
            },
        )
    return path, None, {"features_array": "train_features"} if layout.startswith("{}_features") else {}


@pytest.mark.parametrize(
    "layout",
    [
        *("words", "untitled", "flag", "named", "parquet", "beside the labels", "folders", "vector"),
        *("{}_features {}_labels", "X_{} y_{}", "X{} y{}", "{}/emb {}/cls"),
    ],
)
def test_a_split_is_kept_in_every_layout(tmp_path, imported, layout):
    features, labels, options = write(layout, tmp_path)
    data = czsl.load_dataset(folder := imported(features, labels, **options))

    def rows(features):
        return sorted(map(tuple, features.astype(float).round(4)))

    assert rows(data.features[czsl.load_split(folder, tasks=2).scored]) == rows(FEATURES[TEST])
    assert rows(data.features[czsl.load_split(folder, tasks=2).train]) == rows(FEATURES[~TEST])
    assert rows(data.features[czsl.load_split(folder, setting="offline").scored]) == rows(FEATURES[TEST])
    assert rows(data.features[czsl.load_split(folder, tasks=2, split="stratified").scored]) != rows(FEATURES[TEST])


def test_a_split_of_bare_numbers_is_asked_about(tmp_path, imported):
    table(split=TEST * 1).to_csv(tmp_path / "f.csv", index=False)
    with pytest.raises(czsl.InputError, match="is_train or is_test"):
        imported(tmp_path / "f.csv")
    assert czsl.load_dataset(imported(tmp_path / "f.csv", drop=["split"])).features.shape == (60, 4)


def test_classes_with_only_test_images_are_the_unseen_ones(tmp_path, imported):
    table(split=np.where(np.isin(LABELS, ["bee", "fox"]), "test", "train")).to_csv(tmp_path / "f.csv", index=False)
    assert czsl.load_split(imported(tmp_path / "f.csv")).unseen == [["bee", "fox"]]


@pytest.mark.parametrize("layout", ["arrays", "files"])
def test_features_may_come_a_class_at_a_time(tmp_path, imported, layout):
    by_class = {name: FEATURES[name == LABELS] for name in NAMES}
    np.savez(tmp_path / "arrays.npz", **by_class)
    (tmp_path / "files").mkdir()
    for name, rows in by_class.items():
        np.savetxt(tmp_path / "files" / f"{name.title()}.csv", rows, delimiter=",")
    data = czsl.load_dataset(imported(next(tmp_path.glob(f"{layout}*"))))
    assert (data.features == FEATURES.astype(np.float32)).all()
    assert [data.class_names[label].lower() for label in data.labels] == LABELS.tolist()


@pytest.mark.parametrize(("name", "file"), [("split-column", "features.csv"), ("train-test-arrays", "features.npz")])
def test_the_sixty_images_marked_test_are_the_test_images(work, case, name, file):
    case(name)
    work.call(*IMPORT[:2], f"--features={file}", *IMPORT[3:])
    split = czsl.load_split(work.folder / "ds")
    if name == "split-column":
        assert (np.flatnonzero(pandas.read_csv(work.folder / file).split == "test") == np.sort(split.scored)).all()
    assert len(split.train) == 180
    assert len(split.scored) == 60


def test_named_unseen_classes_are_never_trained_on_unless_static_is_asked_for(work, case):
    case("roles-unused-by-default")
    work.call(*IMPORT)
    best = work.call("search", "--dataset=./ds", "--method=gp-lda", "--trials=2", "--in-process", "--json").json["best"]
    assert best["config"]["protocol"]["setting"] == "dynamic"
    for on in ("val", "test"):
        assert not {"ant", "dog", "gnu"} & {
            name for task in czsl.load_split(work.folder / "ds", on).tasks for name in task
        }
    assert "ant" in czsl.load_split(work.folder / "ds", setting="static").tasks[0]
    orders = czsl.sweep(
        work.folder / "ds",
        "eszsl",
        vary={"alpha": [1]},
        orders=2,
        seeds=1,
        on="test",
        in_process=True,
        no_mlflow=True,
        out=work.folder / "runs",
    )
    assert [{*run.predictions.query("not seen").true} for run in orders.runs] == [{"ant", "dog", "gnu"}] * 2
    assert "and which classes are unseen." in orders.to_dict()["covers"].partition("holds fixed")[2]


def test_unlike_scales_are_asked_about_and_standardising_mends_the_score(work, case):
    case("sensor-scales")
    assert all(words in work.call(*IMPORT, code=2).err for words in ("scales differ", "--scale standard"))
    work.call(*IMPORT, "--scale=standard")
    train = ["train", "--dataset=./ds", "--tasks=3", "--method=class-norm", "--quick", "--set=epochs=10", "--json"]
    scaled, raw = work.call(*train, "--save=model.pt").json, work.call(*train, "--scale=none")
    assert scaled["mHA"] > 25
    assert raw.json["mHA"] < 5
    assert "--scale standard" in raw.err
    assert czsl.train(config=raw.json["config"], out=work.folder / "other").metrics["mHA"] == raw.json["mHA"]
    run, data = czsl.train(config=scaled["config"], out=work.folder / "runs"), czsl.load_dataset(work.folder / "ds")
    last = run.predictions.query("task == 3")
    assert czsl.load(work.folder / "model.pt").predict(data.features[last.image]).tolist() == last.predicted.tolist()


def test_a_backbones_features_never_raise_the_question(real_data):
    for folder in ("mini/CUB", "mini/SUN", "mini-siglip/CUB"):
        features = czsl.load_dataset(real_data / folder).features
        dying = features * np.where(np.arange(features.shape[1]) % 5 < 2, 1e-5, 1)
        assert [unlike_scales(each) for each in (features, features[:60], features[:, :32], dying)] == [None] * 4


def test_tasks_of_listed_sizes(work, case):
    case("larger-first-task")
    work.call(*IMPORT)
    work.call("train", "--dataset=./ds", "--method=gp-lda", "--tasks=6,2,2,2")
    assert [*map(len, czsl.load_split(work.folder / "ds", tasks=[6, 2, 2, 2]).tasks)] == [6, 2, 2, 2]
    assert (
        "adds up to 10 classes, and there are 12" in work.call("train", "--dataset=./ds", "--tasks=6,2,2", code=2).err
    )


def test_several_matrices_are_listed_and_one_can_be_chosen(work, case):
    case("mat-several-matrices")
    words = [*IMPORT[:3], "--attributes=classes.mat", "--class-names=names.txt", "--to=ds"]
    assert all(name in work.call(*words, code=2).err for name in ("continuous", "binary", "--attributes-array"))
    assert "attributes: 6" in work.call(*words, "--attributes-array=binary").out


def test_an_empty_test_seen_loc_gives_top1_alone(work, case):
    case("plain-zsl-split")
    flags = ["--dataset=./data", "--setting=offline", "--json"]
    found = work.call("train", *flags, "--method=eszsl").json
    assert found["top1"] > 50
    for name in ("mSA", "mUA", "mHA", "mAUC"):
        assert found[name] is None, name
    confirm = ["--trials=2", "--in-process", "--confirm", "--top=1", "--seeds=1", "--test-seeds=2"]
    assert work.call("search", *flags, "--method=eszsl", *confirm).json["confirmation"]["test"]["top1"]["mean"] > 50
    compared = work.call("compare", *flags, "--method=eszsl,gp-lda", "--trials=0", "--seeds=3", "--in-process").json
    assert compared["objective"] == "top1"
    assert compared["rows"][1]["difference"]["low"] is not None
    assert "only top1" in work.call("search", *flags, "--objective=mHA", code=2).err
    work.call("report")


def test_no_test_share_trains_on_every_seen_image(tmp_path, imported):
    table().to_csv(tmp_path / "f.csv", index=False)
    split = czsl.load_split(folder := imported(tmp_path / "f.csv", test_share=0))
    assert len(split.train) == 50
    assert len(split.scored) == 10
    assert len(split.tasks) == 1
    run = czsl.train(folder, "eszsl", out=tmp_path / "runs")
    assert run.metrics["top1"] == 100
    assert run.metrics["mHA"] is None
    assert {*run.predictions.predicted} == {*split.unseen[0]}


def test_two_validation_classes_get_a_warning(work, case):
    case("two-validation-classes")
    work.call(*IMPORT)
    flags = ["--setting=offline", "--objective=top1", "--method=eszsl", "--trials=3", "--in-process"]
    assert (
        "only 2 of the classes play the unseen ones, so chance among them is 50%"
        in work.call("search", "--dataset=./ds", *flags).err
    )


@pytest.fixture
def disjoint():
    """A dataset in which no two classes share an attribute."""
    attributes = pandas.DataFrame(np.eye(6), NAMES, [f"is {name}" for name in NAMES])
    return czsl.Dataset.from_arrays(FEATURES, LABELS, attributes, roles=dict.fromkeys(NAMES[3:], "Unseen"))


def test_a_closed_form_near_chance_is_not_told_to_train_longer(disjoint, tmp_path, caplog):
    czsl.train(disjoint, "eszsl", setting="offline", set={"seen_offset": 0}, out=tmp_path)
    assert "near chance" in caplog.text
    assert "longer" not in caplog.text


def test_attributes_that_no_seen_class_has_are_named(disjoint, tmp_path):
    czsl.train(disjoint, "eszsl", setting="offline", set={"seen_offset": 0}, out=tmp_path)
    assert "is dog, is eel, is fox" in czsl.check_dataset(next(tmp_path.glob("datasets/*/*"))).warnings[0]


def test_a_benchmarks_static_split_is_not_its_own_by_default(tmp_path, dataset):
    folder, own = write_xlsa(tmp_path / "bench", dataset), dataset.standard
    assert {*czsl.load_split(folder).scored} == {*czsl.load_split("demo").scored} != {*own.test_seen}


def test_the_given_split_takes_a_benchmarks_test_images(tmp_path, dataset):
    folder = write_xlsa(tmp_path / "bench", dataset)
    own = dataset.standard
    given = czsl.load_split(folder, split="given")
    assert {*given.scored} - {*own.test_unseen} == {*own.test_seen}
    assert {*dataset.labels[given.train]} == {*dataset.labels[given.scored]} == {*range(40)}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("trainX", ("train", "X")),
        ("testX", ("test", "X")),
        ("testy", ("test", "y")),
        ("valX", ("val", "X")),
        ("Xtest", ("test", "X")),
        ("cub_testX", ("test", "cub_X")),
        ("latestX", (None, "latestX")),
    ],
)
def test_a_part_is_found_in_a_name_without_a_separator(name, expected):
    assert part_in_name(name) == expected
