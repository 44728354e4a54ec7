"""The Trainable, under a stock Tuner."""

import sys

SCRIPT = """
import pickle, ray
from ray import tune
from czsl.data import demo
from czsl.data.source import Source
from czsl.execution.jobs import Job, WorkOrder
from czsl.execution.ray.trainable import TaskSequence
from czsl.methods.loader.method import Method
from czsl.protocol.stream import build_stream
from czsl.training.recipe import Recipe

ray.init(ADDRESS)
recipe = Recipe.new(Method.of("eszsl"), Source(), {"tasks": 3}, {})
order = WorkOrder(Job(0, recipe, "val", report_scores=True), "run", "cpu", 0, None, 0)
config = {
    "params": {"alpha": tune.grid_search([1.0, 1e6])},
    "order": pickle.dumps(order),
    "stream": ray.put(build_stream(demo.generate(), recipe.protocol, "val")),
    "learner": ray.put(None),
    "home": None,
    "path": "",
}
unsaved, reusing = tune.CheckpointConfig(checkpoint_at_end=False), tune.TuneConfig(reuse_actors=True)
settings = tune.RunConfig(storage_path=FOLDER, stop={"task": 2}, checkpoint_config=unsaved)
results = tune.Tuner(TaskSequence, param_space=config, run_config=settings, tune_config=reusing).fit()
assert [{"seen", "unseen", "harmonic", "mHA"} <= result.metrics.keys() for result in results] == [True, True]
assert results.get_best_result("mHA", "max").config["params"] == {"alpha": 1.0}
"""


def test_tune_sees_each_trials_hyperparameters_and_each_tasks_metrics(work, address):
    (work.folder / "stock.py").write_text(f"FOLDER, ADDRESS = {str(work.folder)!r}, {address!r}{SCRIPT}")
    quiet = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
    assert work.spawn(sys.executable, "stock.py", env=quiet).wait() == 0
