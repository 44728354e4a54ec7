"""Runs methods on the pretend device, in a process of its own: python -m tests.pretend METHOD..."""

import sys
import tempfile
import traceback
from dataclasses import fields
from pathlib import Path

import numpy as np

from czsl.data import demo
from czsl.methods.loader.method import Method
from czsl.training.model import TrainedModel
from czsl.training.pretend_device import DEVICE, pretending
from tests.builders import new_run, through_a_file

SHORT = {"epochs": 1, "steps": 3, "classifier_steps": 3, "generated_per_class": 5, "hidden": 32}


def exercise(line):
    """Trains, checkpoints and restores after every task, and saves, opens and scores the model."""
    method, *assignments = line.split()
    names = {field.name for field in fields(Method.of(method).load().config_class)}
    chosen = {name: value for name, value in SHORT.items() if name in names} | dict(x.split("=") for x in assignments)
    run = new_run(data := demo.generate(), method, device=DEVICE, **chosen)
    while not run.finished:
        run.step()
        state, run = through_a_file(run.snapshot().state), new_run(data, method, device=DEVICE, **chosen)
        run.restore(state)
    stream, result = run.stream, run.result()
    with tempfile.TemporaryDirectory() as folder:
        TrainedModel.of(run).save(path := Path(folder) / "model.pt")
        model = TrainedModel.load(path)
    (scores,) = model.scores(stream.held_out.features, stream.class_names, stream.attributes)
    assert result.device == DEVICE.type
    assert model.learner.problem.device.type == DEVICE.type
    hits = result.evaluation.hits(stream.schedule.tasks - 1, result.offset)
    assert np.array_equal(scores.argmax(axis=1) == stream.held_out.labels, hits)


if __name__ == "__main__":
    failed = False
    with pretending():
        for line in sys.argv[1:]:
            try:
                exercise(line)
            except Exception:
                failed = True
                print(line, traceback.format_exc(limit=-7), file=sys.stderr)
            else:
                print(f"{line}: passed")
    sys.exit(failed)
