"""A score near nothing comes with its cause."""

from dataclasses import replace

import czsl
from czsl.training.low_scores import warnings
from tests.builders import new_run


def test_an_untrained_method_is_said_to_be_near_chance(dataset):
    untrained = new_run(dataset, "class-norm", lr=1e-12, epochs=1, hidden=1).finish()
    assert "near chance" in next(warnings(untrained))


def test_a_sound_run_gets_no_warning(dataset):
    valid = new_run(dataset, "eszsl").finish()
    assert not [*warnings(valid)]


def test_an_uncalibrated_method_is_told_to_calibrate(dataset):
    valid = new_run(dataset, "eszsl").finish()
    smothered = replace(valid, evaluation=replace(valid.evaluation, gaps=valid.evaluation.gaps + 100))
    assert "seen_offset=past" in next(warnings(smothered.at_offset(0)))


def test_replay_that_comes_out_empty_is_named(work):
    flags = ["--dataset", "demo", "--method", "bd-cgzsl-in", "--tasks", 2, "--set", "lr_g=1e-9", "--set", "epochs=1"]
    assert "replay" in work.call("train", *flags).err.partition("Warning:")[2]


def test_a_config_from_before_a_correction_runs_as_it_did_and_is_marked(tmp_path, caplog):
    then = czsl.train("demo", "dvgr", tasks=2, set={"epochs": 1, "attribute_gain": 1}, out=tmp_path)
    params = {
        name: x for name, x in then.config["params"].items() if name not in ("attribute_gain", "classifier_inputs")
    }
    now = czsl.train(config={**then.config, "revision": 1, "params": params}, out=tmp_path)
    assert now.metrics == then.metrics
    assert "since corrected" in now.marks
    assert "has been corrected" in caplog.text
