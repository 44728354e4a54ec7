"""The journal and MLflow's copy of it, with the real libraries and without Ray."""

import os
from contextlib import contextmanager
from dataclasses import replace

import pytest

from czsl.data.source import Source
from czsl.hpo.planning import Tuning, with_data
from czsl.methods.eszsl import EszslConfig
from czsl.methods.loader.method import Method
from czsl.methods.registry import METHODS
from czsl.options import Budget, Objective
from czsl.storage import opening
from czsl.tracking.sync import MlflowSync
from tests.builders import new_run
from tests.commands import free_port


def plan_of(protocol={}, fixed={}, objective="mHA", **run):  # noqa: B006
    return with_data(
        [Tuning.of(Method.of("eszsl"), "demo", None, fixed).spec(Source(), protocol, Objective(objective), **run)], None
    )[0]


def open_study(out, spec):
    return opening.open_study(opening.find_destination(out, spec))


@contextmanager
def mirrored(study):
    with MlflowSync(study.out) as mlflow, mlflow.following(study.folder, searching=True):
        yield


@pytest.fixture(scope="module")
def result(dataset):
    return new_run(dataset, "eszsl").finish()


@pytest.fixture
def fill(result):
    def fill(study, scores, sampler="tpe"):
        study.journal.begin(Budget(sampler=sampler))
        for score in scores:
            number, params = study.journal.ask()
            metrics = {**result.metrics, "mHA": score(params) if callable(score) else score}
            recipe = study.spec.default.with_params({**params, "seen_offset": 0.5})
            study.journal.complete(number, replace(result, metrics=metrics, recipe=recipe))

    return fill


def test_a_studys_name_never_changes(tmp_path):
    """Or stored studies would not resume."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EszslConfig, "published", classmethod(lambda *_: {"seen_offset": 0.0}))
        with open_study(tmp_path, plan_of()) as study:
            assert study.folder.name == "demo-eszsl-eb46eada"
    assert opening.find_destination(tmp_path, plan_of()).folder != study.folder  # an old default is not kept


def test_what_makes_scores_incomparable_makes_a_new_study():
    spec = plan_of()
    changes = [{"protocol": {"tasks": 4}}, {"fixed": {"alpha": 1}}, {"seed": 1}, {"quick": True}, {"objective": "top1"}]
    on_other_data = replace(spec.default, data=replace(spec.source, fingerprint="other"))
    specs = [spec, replace(spec, default=on_other_data), *(plan_of(**change) for change in changes)]
    names = [each.folder_name for each in specs]
    assert len(set(names)) == 7, names


def test_moving_the_data_or_renaming_the_space_makes_no_new_study():
    spec = plan_of()
    moved = replace(spec.default, data=replace(spec.source, folder="other"))
    assert replace(spec, default=moved, space_name="renamed").folder_name == spec.folder_name


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random"])
def test_a_sampler_starts_with_the_default_and_repeats_nothing_on_resuming(tmp_path, fill, sampler):
    for count in (4, 4, 5):
        with open_study(tmp_path, plan_of()) as study:
            fill(study, [lambda params: -abs(params["alpha"] - 1)] * count, sampler)
    params = [trial.params for trial in study.journal.trials()]
    assert params[0] == {"alpha": 100, "lambda_a": 1}
    assert len({tuple(each.values()) for each in params[:10]}) == 10
    assert len(params) == 13


def test_a_grid_ends_when_it_is_exhausted(tmp_path, fill):
    for count in (3, 7):
        with open_study(tmp_path, plan_of()) as study:
            fill(study, [1] * count, "grid")
    assert study.journal.ask() is None
    assert len({tuple(trial.params.values()) for trial in study.journal.trials()}) == 10


def test_a_torn_last_line_loses_no_finished_trial(tmp_path, fill):
    with open_study(tmp_path, plan_of()) as study:
        fill(study, [5, 6])
        _, params = study.journal.ask()
    with study.journal.path.open("a") as file:
        file.write('{"op_code": 8, "wor')
    with open_study(tmp_path, plan_of()) as study:
        fill(study, [7])
    assert [trial.state for trial in study.journal.trials()] == ["complete", "complete", "interrupted", "complete"]
    assert study.leaders()[0].params == params


def test_a_changed_digit_in_the_journal_is_not_trusted_and_its_trials_come_again(tmp_path, fill, caplog):
    with open_study(tmp_path, plan_of()) as study:
        fill(study, [11.5, 22.5, 33.5])
    before, path = [trial.params for trial in study.journal.trials()], study.journal.path
    path.write_text(path.read_text().replace('"mHA": 22.5', '"mHA": 92.5'))
    with open_study(tmp_path, plan_of()) as study:
        assert [study.score(trial) for trial in study.leaders()] == [11.5]
        fill(study, [1, 2])
    assert "is damaged at line" in caplog.text
    assert [trial.params for trial in study.journal.trials() if trial.state == "complete"] == before
    assert "92.5" in next(study.folder.glob("journal.log.damaged-*")).read_text()


def test_a_journal_is_no_longer_damaged_once_it_is_repaired(tmp_path, fill):
    with open_study(tmp_path, plan_of()) as study:
        fill(study, [11.5, 22.5])
    path = study.journal.path
    path.write_text(path.read_text().replace('"mHA": 22.5', '"mHA": 92.5'))
    with open_study(tmp_path, plan_of()) as study:
        assert not study.intact
        study.journal.begin()
        assert study.intact


@pytest.fixture(
    params=[lambda text: text[:100], lambda text: "[]", lambda text: text.replace("100.0", "10.0")],
    ids=["cut short", "a list", "a changed digit"],
)
def second_study_damaged(request, work, fill):
    for seed in (1, 2):
        with open_study(work.folder / "runs", plan_of(seed=seed)) as study:
            fill(study, [seed])
    path = study.folder / "study.json"
    path.write_text(request.param(path.read_text()))


def test_a_damaged_study_blocks_no_other(work, second_study_damaged):
    outcome = work.call("export", "--json")
    assert outcome.json["config"]["seed"] == 1
    assert "study.json is damaged" in outcome.err


def test_a_damaged_study_is_repaired_by_its_search(work, second_study_damaged):
    with open_study(work.folder / "runs", plan_of(seed=2)) as study:
        assert study.best().value == 2
    assert len(work.call("list", "--json").json["studies"]) == 2


@pytest.fixture
def before_a_correction(work, fill, monkeypatch):
    with open_study(work.folder / "runs", plan_of()) as old:
        fill(old, [5])
    monkeypatch.setitem(METHODS, "eszsl", replace(METHODS["eszsl"], revision=2))
    return old


def test_a_corrected_method_starts_afresh(work, before_a_correction):
    destination = opening.find_destination(work.folder / "runs", plan_of(), harmless_edit=True)
    assert destination.folder != before_a_correction.folder
    assert "ran revision 1 of eszsl, which is now at 2" in destination.notice


def test_a_study_from_before_a_correction_is_marked(work, before_a_correction):
    assert "since corrected" in work.call("export", "--to", "old.yaml").out
    assert "since corrected" in work.call("confirm", code=2).err
    assert "has been corrected" in work.call("train", "--config", "old.yaml").err


@pytest.mark.slow
@pytest.mark.mlflow
def test_a_truncated_database_is_rebuilt_with_every_study(work, fill):
    for seed in (1, 2):
        with open_study(work.folder / "runs", plan_of(seed=seed)) as study, mirrored(study):
            fill(study, [seed])
    os.truncate(work.folder / "runs" / "mlflow.db", 200_000)
    said = work.call("search", "--dataset", "demo", "--method", "eszsl", "--seed", 1, "--trials", 1).err
    assert "rebuilt from the journals" in said
    assert sorted(run.data.metrics["val_mHA"] for run in work.mlflow()[2]) == [1, 2]


@pytest.mark.slow
@pytest.mark.mlflow
def test_the_alias_goes_to_the_best_full_search_even_after_its_experiment_is_deleted(work, fill):
    for spec, score in ((plan_of(seed=1), 20), (plan_of(seed=2), 30), (plan_of(seed=3), 25), (plan_of(quick=True), 99)):
        with open_study(work.folder / "runs", spec) as study, mirrored(study):
            fill(study, [score])
        client, parents, _ = work.mlflow()
        client.delete_experiment(parents[0].info.experiment_id)
    assert len(parents) == 4
    assert client.get_model_version_by_alias("demo-eszsl", "best").tags["study"] == plan_of(seed=2).folder_name
    assert work.call("export", "--json").json["config"]["result"]["study"] == plan_of(seed=2).folder_name
    assert work.call("export", "--seed", 3, "--json").json["config"]["result"]["validation"] == 25
    assert work.call("export", "--quick", "--json").json["config"]["result"]["validation"] == 99
    assert len(work.call("export", "--all", "--to", "all", "--json").json["files"]) == 3


@pytest.mark.slow
def test_mlflow_catches_up_once_its_server_is_back(work, fill, monkeypatch, caplog):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://me:hunter2@127.0.0.1:{port}")
    with open_study(work.folder / "runs", plan_of()) as study, mirrored(study):
        fill(study, [1, 3, 2])
    said = caplog.text + (work.folder / "runs" / "mlflow.log").read_text()
    assert "MLflow is behind" in said
    assert "Traceback" in said

    work.serve_mlflow(port)
    for _ in range(2):
        with open_study(work.folder / "runs", plan_of()) as study, mirrored(study):
            pass
    client, (parent,), children = work.mlflow(uri=uri)
    assert [run.data.metrics["val_mHA"] for run in children] == [1, 3, 2]
    assert client.get_model_version_by_alias("demo-eszsl", "best").version == "1"
    assert "best" in [artifact.path for artifact in client.list_artifacts(parent.info.run_id)]
    assert "hunter2" not in said + str(parent) + str(children)
    assert not (work.folder / "runs" / "mlflow.db").exists()
