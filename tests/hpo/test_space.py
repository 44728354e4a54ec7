import pytest
from hypothesis import given
from hypothesis import strategies as st

import czsl
from czsl.errors import InputError
from czsl.execution.resources import Resources
from czsl.hpo.samplers import grid_points
from czsl.hpo.space import Choices, Range
from czsl.hpo.space_file import WrittenSpace
from czsl.methods.icgzsl import IcgzslConfig
from czsl.methods.loader.method import Method

CLEAN = """lr_d: {low: 1e-3, high: 1, log: true}
R: {low: 0, high: 10, step: 5}
memory: [ring, reservoir]
epochs: 5
datasets:
  sun:
    R: 2
    epochs: {choices: [3, 4]}
"""
NULLABLE = """
from dataclasses import dataclass
from czsl.methods.eszsl import Eszsl, EszslConfig

@dataclass(frozen=True)
class Config(EszslConfig):
    weight: float | None = None

class Nullable(Eszsl):
    config_class = Config
"""


def read(tmp_path, content, dataset="cub"):
    (tmp_path / "space.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return WrittenSpace.of(tmp_path / "space.yaml", Method("icgzsl")).read(IcgzslConfig, dataset, ["sun", "cub"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.upper(),
        CLEAN.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("1e-3", "'0.001'"),
    ],
    ids=["clean", "capitals", "windows", "utf-16", "quoted"],
)
def test_ranges_choices_constants_and_overrides(tmp_path, content):
    common = {"lr_d": Range(0.001, 1.0, log=True), "memory": Choices(("ring", "reservoir"))}
    space, fixed = read(tmp_path, content)
    assert space == {**common, "R": Range(0, 10, step=5)}
    assert fixed == {"epochs": 5}
    space, fixed = read(tmp_path, content, "sun")
    assert space == {**common, "epochs": Choices((3, 4))}
    assert fixed == {"R": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lamda_c: 1", "Did you mean 'lambda_c'"),
        ("gamma: {low: 0, hihg: 1}", "Did you mean 'high'"),
        ("gamma: {low: 0.9, high: 0.3}", "low below high"),
        ("gamma: {low: 0, high: 2}", "at most 1"),
        ("gamma: {low: 0, high: 1, log: yes}", "start above 0"),
        ("gamma: {low: 0,3, high: 1}", "decimal point"),
        ("gamma: [0.3, 1]", "a range or two choices"),
        ("R: {low: 0.5, high: 3}", "whole number"),
        ("R: {low: 0, high: 10, step: 3}", "equal steps"),
        ("R: 1\nr: 2", "twice"),
        ("extends: space.yaml", "extends itself"),
        ("extends: icgzls", "Did you mean 'icgzsl'"),
        ("R:1", "space after each colon"),
        ("datasets: {snu: {R: 1}}", "Did you mean 'sun'"),
        ("R: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("a0: &a0 [0, 0]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)), "limit"),
        pytest.param("#" * 3_000_000, "limit", id="too large"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_space_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_space_extends_another_line_by_line(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: icgzsl\nR: 2\nepochs: 3")
    space, fixed = read(tmp_path, "Extends: base.yaml\nepochs: {low: 1, high: 4}\ngamma: 0.5")
    assert [*space] == ["lambda_c", "lambda_i", "buffer_size", "epochs"]
    assert fixed == {"R": 2, "gamma": 0.5}


@given(st.integers(0, 99))
def test_a_grid_holds_each_point_once(seed):
    space = {"a": Range(0.01, 1.0, log=True), "b": Range(0, 1), "c": Range(0.1, 0.4, step=0.1)}
    points = [tuple(point.values()) for point in grid_points(space, seed)]
    assert sorted(points) == [(a, b, c) for a in (0.01, 0.1, 1) for b in (0, 1) for c in (0.1, 0.2, 0.3, 0.4)]


def test_the_edge_of_a_log_range_is_judged_on_its_own_scale():
    assert [Range(0.01, 30.0, log=True).at_edge(x) for x in (0.0101, 0.1, 29)] == [True, False, True]


def test_a_trial_lies_on_one_gpu():
    nodes = [{"CPU": 16, "GPU": 2}, {"CPU": 3, "GPU": 4}, {"CPU": 8}]
    assert [Resources(gpus_per_trial=share).slots(nodes) for share in (0, 0.4, 0.1, 1)] == [27, 7, 19, 5]


def test_a_trials_default_share_of_a_gpu_follows_the_node():
    assert Resources().resolved([{"CPU": 3, "GPU": 4}]).gpus_per_trial == 0.25
    assert Resources().resolved([{"CPU": 8}]).gpus_per_trial == 0


@pytest.mark.parametrize(
    ("dimension", "value", "expected"),
    [
        (Range(0.5, 4.0), None, 0.5),
        (Choices((2.0, 3.0)), None, 2.0),
        (Choices((2.0, None)), None, None),
        (Choices((None, 2.0, 3.0)), 2.9, 3.0),
    ],
)
def test_null_is_near_only_to_null(dimension, value, expected):
    assert dimension.nearest(value) == expected


def test_null_is_not_at_the_edge_of_a_range():
    assert not Range(0.5, 4.0).at_edge(None)


@pytest.mark.parametrize("dimension", [{"low": 0.5, "high": 4}, {"choices": [0.5, 4]}, {"choices": [None, 4]}])
def test_a_hyperparameter_whose_default_is_null_can_be_searched(tmp_path, dimension):
    (tmp_path / "nullable.py").write_text(NULLABLE)
    method = f"{tmp_path / 'nullable.py'}:Nullable"
    options = {"in_process": True, "no_mlflow": True, "out": tmp_path / "runs"}
    study = czsl.search("demo", method, space={"weight": dimension}, trials=2, **options)
    assert [trial.state for trial in study.record.journal.trials()] == ["complete", "complete"]
