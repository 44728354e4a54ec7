import dataclasses
import inspect
import typing
from typing import get_args, get_origin

import pytest
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler

import czsl
from czsl import fields
from czsl.cli import czsl as commands
from czsl.methods import Learner
from scripts import keywords
from tests.commands import free_port

CALLS = {
    "search": czsl.search,
    "train": czsl.train,
    "compare": czsl.compare,
    "sweep": czsl.sweep,
    "experiment": czsl.experiment,
    "doctor": czsl.doctor,
    "confirm": czsl.Study.confirm,
    "predict": czsl.Model.predict_files,
    "data import": czsl.import_dataset,
    "data extract": czsl.extract_dataset,
    "data describe": czsl.describe_classes,
    "data check": czsl.check_dataset,
}
SMALL = {"tasks": 3, "classes": 12, "trials": 2, "in_process": True}


def hints(thing):
    others = {"Learner": Learner, "BaseSampler": BaseSampler, "BasePruner": BasePruner}
    return typing.get_type_hints(thing, {**vars(inspect.getmodule(thing)), "Dataset": czsl.Dataset, **others})


def owners(classes):
    return {name: cls for cls in classes for name in fields.names(cls)}


@pytest.mark.parametrize("command", CALLS)
def test_keywords_flags_and_help_are_those_of_the_option_classes(command):
    call, cli = CALLS[command], commands
    written = inspect.unwrap(call)
    typed, options = hints(get_args(written.__annotations__["options"])[0]), owners(call.option_classes)
    assert typed.keys() <= options.keys() <= {*typed, *written.__annotations__}
    for name, hint in typed.items():
        kinds = {*fields.kinds(options[name], name)} - {type(None)}
        if all(kind in (int, float, bool) or get_origin(kind) is typing.Literal for kind in kinds):
            alternatives = (hint,) if get_origin(hint) in (None, typing.Literal) else get_args(hint)
            assert {*alternatives} - {type(None)} == kinds, name
    for word in command.split():
        cli = cli.commands[word]
    assert options.keys() <= {each.name for each in cli.params}
    assert options.keys() <= inspect.signature(call).parameters.keys()
    assert [name for name in options if f"\n    {name}: " not in call.__doc__] == []


def test_the_keywords_for_type_checkers_are_up_to_date():
    assert keywords.FILE.read_text() == keywords.source()


def test_a_run_option_enters_the_id_and_the_marks_by_its_declaration(dataset):
    from czsl.options import RunOptions
    from tests.builders import new_run

    usual = new_run(dataset, "eszsl").recipe
    for field in dataclasses.fields(RunOptions):
        changed = dataclasses.replace(usual, **{field.name: type(field.default)(field.default + 2)})
        assert changed.digest("val", "cpu") != usual.digest("val", "cpu")
        assert type(usual).from_dict(changed.to_dict()).changed_options() == changed.changed_options() != {}
        assert len(changed.option_marks()) == bool(field.metadata["mark"])


def test_python_reads_keywords_and_the_command_line_flags(work):
    with pytest.raises(czsl.InputError, match=r"^`top` is for the confirmation\. Add `confirm=True`"):
        czsl.search("demo", top=2, confirm="false", out=work.folder)
    assert "Add --confirm" in work.call("search", "--dataset", "demo", "--top", 2, code=2).err
    with pytest.raises(czsl.InputError, match="Did you mean 'trials'"):
        czsl.search("demo", trails=5)


def test_compare_takes_methods_as_the_manual_spells_it_and_as_the_flag_does(tmp_path):
    for keyword in ("methods", "method"):
        named = {keyword: ["eszsl", "gp-lda"]}
        assert czsl.compare("demo", **named, **SMALL, seeds=2, dry_run=True, out=tmp_path).runs > 0
    with pytest.raises(czsl.InputError, match="Give only one of them"):
        czsl.compare("demo", ["eszsl", "gp-lda"], method=["eszsl", "gp-lda"])


def test_without_mlflow_nothing_of_it_is_written_and_the_ui_catches_up(tmp_path):
    from mlflow import MlflowClient

    study = czsl.search("demo", "eszsl", **SMALL, no_mlflow=True, out=tmp_path)
    study.confirm(top=1, seeds=1, test_seeds=2)
    assert not [*tmp_path.glob("ml*")]
    links = czsl.load(tmp_path).ui(free_port()).prepare()
    client = MlflowClient(uri := f"sqlite:///{tmp_path}/mlflow.db", uri)
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id for name in links])
    assert {*study.trials.value} <= {value for run in runs for value in run.data.metrics.values()}
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert any(client.list_artifacts(run.info.run_id, "figures") for run in runs)
    assert client.get_model_version_by_alias("demo-eszsl", "best")


def test_a_launch_from_python_takes_files_and_refuses_objects(tmp_path):
    written = czsl.launch(czsl.Slurm(gpus=0), dataset="demo", method="eszsl", set={"alpha": 2}, trials=3, out=tmp_path)
    assert "--set alpha=2" in (written.folder / "job.sbatch").read_text()
    with pytest.raises(czsl.InputError, match="a name or a file for space"):
        czsl.launch(czsl.Slurm(), dataset="demo", space={"lr": [1, 2]}, out=tmp_path)
    with pytest.raises(czsl.InputError, match="like 12:00:00"):
        czsl.Slurm(time="noon")


@pytest.mark.parametrize("command", ["list", "search --dataset demo", "train --dataset demo", "report"])
def test_a_file_is_no_results_folder(work, command):
    assert "space.yaml is a file" in work.call(*command.split(), "--out", "space.yaml", code=2).err
