"""A run's predictions, every metric worked out from them, and a metric of the user's own."""

from dataclasses import replace

import numpy as np
import pytest

import czsl
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import build_stream
from czsl.training.folds import fold_streams

QUIET = {"in_process": True, "no_mlflow": True}


def accuracy(table, predicted="predicted"):
    return 100 * (table["true"] == table[predicted]).groupby(table["true"]).mean().mean()


def literal_metrics(table, scored):
    table = table.assign(raw=table.best_seen.where(table.gap >= 0, table.best_unseen))
    tasks = [each for _, each in table.groupby("task")]
    seen, unseen = [each[each.seen] for each in tasks], [each[~each.seen] for each in tasks[:scored]]
    harmonic = [2 * accuracy(s) * accuracy(u) / (accuracy(s) + accuracy(u)) for s, u in zip(seen, unseen, strict=False)]
    found = {"mSA": np.mean([*map(accuracy, seen)]), "mUA": np.mean([*map(accuracy, unseen)]), "lastH": harmonic[-1]}
    found |= {"mHA": np.mean(harmonic), "top1": np.mean([accuracy(each, "best_unseen") for each in unseen])}
    areas = []
    for s, u in zip(seen, unseen, strict=False):  # each pair of a right seen and a right unseen image adds a rectangle
        (kept, a), (won, b) = (
            (
                each[each.true == each[best]].gap,
                (1 / each.groupby("true").gap.transform("size") / each.true.nunique())[each.true == each[best]],
            )
            for each, best in ((s, "best_seen"), (u, "best_unseen"))
        )
        areas.append(100 * a.to_numpy() @ (kept.to_numpy()[:, None] > won.to_numpy()) @ b.to_numpy())
    new = [{*now.true} - {*(seen[t - 1].true if t else ())} for t, now in enumerate(seen)]
    for suffix, column in (("", "raw"), ("_seen", "best_seen")):
        last = seen[-1]
        found[f"BWT{suffix}"] = np.mean(
            [accuracy(last[last.true.isin(x.true)], column) - accuracy(x, column) for x in seen[:-1]]
        )
        r = [[accuracy(now[now.true.isin(own)], column) for own in new[: t + 1]] for t, now in enumerate(seen)]
        drops = [np.mean([max(r[k][j] for k in range(j, t)) - r[t][j] for j in range(t)]) for t in range(1, len(r))]
        found[f"forgetting{suffix}"] = np.mean(drops)
    return {**found, "mAUC": np.mean(areas)}


@pytest.mark.parametrize(
    "options",
    [{}, {"setting": "dynamic"}, {"on": "val", "folds": 2, "set": {"seen_offset": "auto"}}, {"split": "reference"}],
    ids=str,
)
def test_every_metric_follows_from_the_predictions(tmp_path, dataset, options):
    czsl.train("demo", "gp-lda", tasks=3, order_seed=1, out=tmp_path, **options)
    run = czsl.train("demo", "gp-lda", tasks=3, order_seed=1, out=tmp_path, **options)  # as it was stored
    table = run.predictions
    assert literal_metrics(table, 3 if "setting" in options else 2) == pytest.approx(run.metrics)
    assert table.true.tolist() == [dataset.class_names[label] for label in dataset.labels[table.image]]
    confusion = run.confusion(2)
    recall = 100 * np.diag(confusion) / confusion.sum(axis=1)
    assert run.per_class.loc[2].dropna().to_dict() == pytest.approx(recall.dropna().to_dict())


def test_an_older_run_is_trained_again_for_its_predictions(tmp_path, caplog):
    before = czsl.train("demo", "eszsl", tasks=2, out=tmp_path).predictions
    for path in tmp_path.glob("results/*.npz"):
        np.savez(path, **{name: x for name, x in np.load(path).items() if name not in ("best", "ids", "class_names")})
    with caplog.at_level("INFO"):
        assert czsl.train("demo", "eszsl", tasks=2, out=tmp_path).predictions.equals(before)
    assert "without its predictions" in caplog.text


def share_right(table):
    return accuracy(table[~table.seen], "best_unseen") / 100


def test_a_metric_of_ones_own_gets_the_interval_of_the_built_in_one_that_it_equals(tmp_path):
    options = {"setting": "offline", "trials": 0, "seeds": 3, "objective": "top1", "out": tmp_path, **QUIET}
    czsl.compare("demo", ["eszsl", "gp-lda"], metrics=["top1", share_right], name="main", **options)
    found = czsl.load(tmp_path).experiment("main")
    row = found.rows.iloc[1]
    assert 100 * row.share_right == pytest.approx(row.top1)
    assert 100 * row.share_right_difference == pytest.approx(row.difference)
    assert 100 * (row.share_right_high - row.share_right_low) == pytest.approx(row.high - row.low, rel=0.25)
    assert (100 * found.repeats.share_right).tolist() == pytest.approx(found.repeats.top1.tolist())
    assert found.run("GP-LDA", repeat=2).measure(share_right) == {"share_right": found.repeats.share_right[3]}
    assert "Differences in your own metrics" in found.report().read_text()


@pytest.fixture
def own_metric(work):
    """The flags of a run that reports the metric `right` of the user's file."""
    (work.folder / "mine.py").write_text("def right(t):\n    return (t.true == t.predicted).mean()\nbad = len")
    return ["--dataset=demo", "--tasks=12,4,4", "--classes=20", "--method=eszsl", "--json", "--metrics=mine.py:right"]


def test_a_search_takes_last_h_and_reports_a_metric_from_a_file(work, own_metric):
    more = ["--objective=lastH", "--trials=3", "--in-process", "--confirm", "--top=1", "--seeds=1", "--test-seeds=2"]
    found = work.call("search", *own_metric, *more).json
    replayed = czsl.train(config=found["best"]["config"], on="val", out=work.folder / "runs")
    assert found["best"]["value"] == replayed.curves.harmonic[2]
    assert found["metrics"]["right"]["val"] == (replayed.predictions.eval("true == predicted")).mean()
    gain = found["metrics"]["right"]["gain"]
    assert gain["low"] <= gain["mean"] <= gain["high"]
    assert work.call("export", "--tasks=12,4,4", "--json").json["config"]["protocol"]["tasks"] == [12, 4, 4]


def test_train_reports_a_metric_from_a_file(work, own_metric):
    assert 0 < work.call("train", *own_metric).json["right"] < 1


def test_a_metric_that_its_file_lacks_is_refused(work, own_metric):
    assert "no function 'wrong'" in work.call("train", *own_metric, "--metrics=mine.py:wrong", code=2).err


@pytest.mark.parametrize(
    "text",
    [
        "C\nA\nB\nD\n",
        "c, a, b, d",
        "My order\n\nposition;class\n1;c\n2;a\n3;b\n4;d",
        "1 c\n2 a\n3 b\n4 d",
        "2\n0\n1\n3",
    ],
)
def test_a_class_order_from_a_file(tmp_path, text):
    data = czsl.Dataset.from_arrays(np.random.rand(20, 2), np.arange(20) % 4, np.eye(4), class_names=[*"abcd"])
    (tmp_path / "order.txt").write_text(text)
    run = czsl.train(data, "eszsl", tasks=[1, 3], class_order=tmp_path / "order.txt", out=tmp_path)
    (tmp_path / "order.txt").unlink()
    assert [*czsl.train(config=run.config, out=tmp_path / "other").confusion()] == [*"cabd"]


def test_a_class_order_that_lacks_a_class_is_refused(tmp_path):
    data = czsl.Dataset.from_arrays(np.random.rand(20, 2), np.arange(20) % 4, np.eye(4), class_names=[*"abcd"])
    with pytest.raises(czsl.InputError, match="lists 3 of 4 classes, and lacks b"):
        czsl.train(data, "eszsl", tasks=2, class_order=["c", "a", "d"], out=tmp_path)


def test_a_launch_takes_the_order_and_the_metric_along(tmp_path):
    (tmp_path / "order.txt").write_text("\n".join(f"synthetic {n}" for n in range(40, 0, -1)))
    (tmp_path / "mine.py").write_text("def size(table):\n    return len(table)")
    options = {"tasks": [30, 10], "class_order": tmp_path / "order.txt", "metrics": [f"{tmp_path}/mine.py:size"]}
    folder = czsl.launch(
        czsl.RayJob(), "compare", dataset="demo", method=["eszsl", "gp-lda"], out=tmp_path, **options
    ).folder
    (script,) = folder.rglob("search.sh")
    assert all(
        words in script.read_text() for words in ("--tasks 30,10", "--class-order order.txt", "--metrics mine.py:size")
    )
    assert {"order.txt", "mine.py"} <= {path.name for path in script.parent.iterdir()}


def test_class_orders_draw_which_classes_are_unseen_on_request(tmp_path):
    options = {
        "setting": "offline",
        "orders": 3,
        "draw_roles": True,
        "seeds": 1,
        "on": "test",
        "out": tmp_path,
        **QUIET,
    }
    found = czsl.sweep("demo", "eszsl", vary={"alpha": [1]}, **options)
    unseen = {frozenset(run.predictions.query("not seen").true) for run in found.runs}
    assert [*map(len, unseen)] == [10] * 3
    assert "which classes are unseen" in found.to_dict()["covers"].partition("holds fixed")[0]


@pytest.mark.parametrize("options", [{"split": "given"}, {"setting": "dynamic", "roles_seed": 3, "tasks": (20, 5, 5)}])
def test_neither_test_images_nor_later_tasks_reach_the_scaler_or_a_trial(dataset, options):
    protocol = Protocol(scale="standard", **options)
    val, test = (build_stream(dataset, protocol, stage) for stage in ("val", "test"))

    def with_noise(rows, stage):
        features = dataset.features.copy()
        features[rows] = 100 * np.random.RandomState(0).rand(len(rows), 64)
        return build_stream(replace(dataset, features=features), protocol, stage)

    blind = with_noise(test.held_out.ids, "val")
    assert all(np.array_equal(getattr(val, x).features, getattr(blind, x).features) for x in ("train", "held_out"))
    for stream in (val, test):
        first = stream.train.of(stream.schedule.new_classes(0))
        assert np.array_equal(with_noise(np.setdiff1d(range(3200), first.ids), stream.stage).scaler, stream.scaler)
    for stream in (val, *fold_streams(val, 3, 0)):
        first = stream.train.of(stream.schedule.new_classes(0)).features
        assert first.mean(axis=0) == pytest.approx(0, abs=1e-4)
        assert first.std(axis=0) == pytest.approx(1, abs=1e-4)
