import shlex

import numpy as np
import pytest
import torch

from czsl.execution.ray.executor import OnRay
from czsl.methods.parts import precision


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search", "--dataset"),
        ("search --dataset snu", "Did you mean 'sun'"),
        ("search --dataset demo --method icgzls", "Did you mean 'icgzsl'"),
        ("search --dataset demo --method nowhere:Class", "Cannot load"),
        ("search --dataset demo --method scripted:Scripted", "--space FILE"),
        ("search --dataset demo --method gazsl", "--setting offline"),
        ("search --dataset demo --set lamda_c=1", "Did you mean 'lambda_c'"),
        ("search --dataset demo --set gamma=0,5", "decimal point"),
        ("search --dataset demo --set epochs", "KEY=VALUE"),
        ("search --dataset demo --method eszsl --set alpha=1 --set lambda_a=1", "Nothing is left"),
        ("search --dataset demo --space nowhere/x.yaml", "no search space file"),
        ("search --dataset demo --tasks 50", "cannot fill"),
        ("search --dataset demo --gpus 0 --gpus-per-trial 0.5", "--gpus-per-trial 0"),
        ("search --dataset demo --cpus-per-trial 9999", "Lower --cpus-per-trial"),
        ("search --dataset demo --cpus-per-trial nan", "finite"),
        ("search --dataset demo --time-budget soon", "length of time"),
        ("search --dataset demo --address http://127.0.0.1:8265", "launch ray-job"),
        ("search --dataset demo --asha --pareto", "cannot go with"),
        ("search --dataset demo --out space.yaml/runs", "Not a directory"),
        ("search --dataset demo --checkpoints space.yaml/x", "Cannot write"),
        ("search --dataset sun --data-root nowhere", "not a folder"),
        ("search --dataset demo --top 2", "--top is for the confirmation"),
        ("search --dataset demo --test-seeds 2", "--test-seeds is for the confirmation"),
        ("search --dataset demo --set epochs=2 --set Epochs=3", "both 2 and 3"),
        ("search --dataset demo --set precision=bf16 --precision float32", "disagree"),
        ("search --dataset demo --out a --out=b", "--out is given as both a and b"),
        ("train --dataset demo --seed 1 --quick --seed 2", "--seed is given as both 1 and 2"),
        ("launch slurm --nodes 1 --nodes 2 -- --dataset demo", "--nodes is given as both"),
        ("launch slurm -- --dataset demo --trials 1 --trials 2", "--trials is given as both"),
        ("data check demo --dataset sun", "Name one"),
        ("search --dataset demo --wait-for-nodes 5m", "needs --address"),
        ("search --dataset demo --in-process --address auto", "Keep one"),
        ("search --dataset demo --in-process --gpus-per-trial 0.5", "whole GPU"),
        ("search --dataset demo --device cpu --gpus 1", "uses no GPU"),
        ("search --dataset demo --name 'a b'", "is not such a name"),
        ("search --dataset demo --method eszsl --pareto", "changes the memory of eszsl"),
        ("search --dataset demo --method scripted.py", "scripted.py:MyLearner"),
        ("search --dataset demo --method gone/scripted.py:Scripted", "there is no file"),
        ("check scripted.py:Scriptd", "no class 'Scriptd'"),
        ("check scripted.py:ScriptedConfig", "must be a subclass"),
        (f"train --dataset demo --save {'鸟' * 90}.pt", "Shorten it"),
        ("remove abc", "holds no study"),
        ("logs", "holds no study"),
        ("train --config nowhere.yaml", "Cannot read"),
        ("train --config space.yaml", "'format' is missing"),
        ("train --dataset demo --method eszsl --diagnostics", "has none"),
        ("export", "no finished trial"),
        ("confirm", "no finished trial"),
        ("report", "no result"),
        ("launch slurm -- --dataset demo --set lamda_c=1", "Did you mean"),
        ("launch slurm --gpus 0 -- --dataset demo --gpus-per-trial 1", "each node has"),
        ("launch slurm --sbatch mem=1G -- --dataset demo", "--sbatch takes"),
        ("launch slurm --account 'a\nrm x' -- --dataset demo", "line break"),
        ("launch kuberay -- --dataset demo --checkpoints s3://key:secret@bucket/x", "password"),
    ],
)
def test_wrong_input_exits_2_before_ray_starts(work, monkeypatch, line, message):
    monkeypatch.setattr(OnRay, "start", lambda self: pytest.fail("Ray was started"))
    assert message in work.call(*shlex.split(line), code=2).err
    assert not (work.folder / "runs" / "studies").exists()


def test_a_config_is_refused_on_other_data_or_from_a_later_release(copied):
    config, path = copied.call("export", "--json").json["config"], copied.folder / "best.yaml"
    text = copied.call("export").out
    for old, new, message in (
        (config["data"]["fingerprint"], "abc", "fingerprint"),
        ("format: 4", "format: 5", "Upgrade"),
    ):
        path.write_text(text.replace(old, new))
        assert message in copied.call("train", "--config", path, code=2).err


@pytest.mark.skipif(torch.cuda.is_available(), reason="it would train on the GPU")
@pytest.mark.parametrize(
    ("flags", "asked", "warned"), [("avx2", "bf16", True), ("avx512_bf16", "bf16", False), ("avx2", "float32", False)]
)
def test_emulated_bf16_gets_a_warning(work, monkeypatch, flags, asked, warned):
    monkeypatch.setattr(precision, "CPU_INFO", work.folder / "cpuinfo")
    precision.CPU_INFO.write_text(f"flags : sse {flags}")
    outcome = work.call("train", "--dataset=demo", "--precision", asked, "--set=epochs=1", "--set=hidden=8")
    assert ("no bf16" in outcome.err) == warned


def test_auto_is_solved_on_validation_before_a_test_run(work):
    val, test = (
        work.call(
            "train", "--dataset", "demo", "--method", "gp-lda", "--set=seen_offset=auto", "--on", on, "--json"
        ).json
        for on in ("val", "test")
    )
    assert val["config"]["params"]["seen_offset"] == test["config"]["params"]["seen_offset"] > 0
    assert val["mHA"] != test["mHA"]


NEW_NAMES = ["=1+1", "b, c", "d", "e"]


@pytest.fixture
def predict(work, dataset):
    """The command that applies a saved model to the images of four classes that it never met."""
    work.call("train", "--dataset", "demo", "--classes", 36, "--method", "gp-lda", "--save", "model.pt")
    np.save(work.folder / "new.npy", dataset.features[dataset.labels >= 36])
    rows = (
        f'"{name}",' + ",".join(map(str, 7 * row)) for name, row in zip(NEW_NAMES, dataset.attributes[36:], strict=True)
    )
    (work.folder / "new.csv").write_text("\n".join(rows))
    return ["predict", "--model", "model.pt", "--features", "new.npy", "--attributes", "new.csv"]


def test_a_saved_model_tells_apart_classes_that_it_never_met(work, dataset, predict):
    predicted = work.call(*predict, "--json").json["predictions"]
    true = dataset.labels[dataset.labels >= 36] - 36
    assert np.mean([NEW_NAMES.index(name) for name in predicted] == true) > 0.6


def test_a_predicted_name_is_never_a_formula(work, predict):
    assert ",'=1+1," in work.call(*predict).out


def test_features_of_another_width_are_refused(work, dataset, predict):
    np.save(work.folder / "new.npy", dataset.features[:, :9])
    assert "64 wide" in work.call(*predict, code=2).err


def test_a_file_that_holds_code_is_no_model(work, predict):
    torch.save({"format": 1, "code": shlex.shlex}, work.folder / "model.pt")
    assert "not a model" in work.call(*predict, code=2).err
