"""A launched comparison, sweep or experiment is the same experiment on the cluster as on this machine."""

import shlex
from pathlib import Path

import pytest

from czsl.api import launching
from czsl.cli import options
from czsl.cli.launch import COMMANDS
from czsl.workflows.experiment.run import folder_of

EXPERIMENT = """
datasets: [demo, {label: other, lacks: it is not public}]
tasks: 3
trials: 2
rows:
  - {method: eszsl, space: ridge.yaml}
  - {method: "../learners.py:Hoarder", datasets: [other]}
  - {method: gp-lda, set: {width: 2}}
"""


@pytest.fixture
def launched(work):
    """Launches a command. Returns the bundle's folder, and the words that follow `czsl` in the job's script."""
    (work.folder / "plans").mkdir()
    (work.folder / "plans" / "mine.yaml").write_text(EXPERIMENT)
    (work.folder / "plans" / "ridge.yaml").write_text("alpha: {low: 0.1, high: 10, log: true}\n")

    def launched(words):
        work.call("launch", "ray-job", "--dry-run", "--", *words)
        (bundle,) = work.folder.glob("runs/launch/*/bundle")
        script = shlex.split((bundle / "search.sh").read_text().replace("\\\n", " "), comments=True)
        return bundle, script[script.index(words[0]) :]

    return launched


def experiment_id(words):
    command, *arguments = words
    flags = options.given(COMMANDS[command].make_context(command, arguments).params)
    file = flags.pop("file", None)
    flags.pop("json", None)
    plan, _ = launching._plan(launching.REQUESTS[command].of(flags), file, remote=False)
    return folder_of(plan.with_data(None), Path()).name


@pytest.mark.parametrize(
    "line",
    [
        "compare --dataset=demo --tasks=3 '--method=eszsl space=plans/ridge.yaml' '--method=gp-lda width=2' --seeds=2",
        "sweep --dataset=demo --method=eszsl --vary=alpha=0.1,1 --on=test",
        "experiment plans/mine.yaml",
    ],
    ids=lambda line: line.split()[0],
)
def test_the_launched_command_has_the_same_id_without_the_users_folder(work, launched, monkeypatch, line):
    words = shlex.split(line)
    bundle, words_on_the_cluster = launched(words)
    monkeypatch.chdir(work.folder)
    id_here = experiment_id(words)
    (work.folder / "plans").rename(work.folder / "gone")
    (work.folder / "learners.py").unlink()
    monkeypatch.chdir(bundle)
    assert experiment_id(words_on_the_cluster) == id_here


def test_the_file_of_a_row_that_has_no_data_travels_too(launched):
    bundle, _ = launched(["experiment", "plans/mine.yaml"])
    assert (bundle / "learners.py").is_file()
