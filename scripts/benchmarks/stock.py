"""The search of `peer` as a user would write it on Ray Tune alone: `python -m scripts.benchmarks.stock FOLDER`."""

import sys
from typing import Any

import ray
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.search.optuna import OptunaSearch

TRIALS = 40


def train(config: dict[str, Any], recipe: Any, stream: Any) -> None:
    import torch

    from czsl.training.loop import TrainingLoop

    run = TrainingLoop(recipe.with_params(config), stream, torch.device("cpu"))
    while not run.finished:
        run.step()
        tune.report({name: value for name, value in run.result().metrics.items() if value is not None})


def main(folder: str) -> None:
    from czsl.data import demo
    from czsl.data.source import Source
    from czsl.methods.loader.method import Method
    from czsl.protocol.stream import build_stream
    from czsl.training.recipe import Recipe

    recipe = Recipe.new(Method.of("gp-lda"), Source(), {}, {}, threads=1)
    space = {
        "shrink": tune.uniform(0.05, 1),
        "width": tune.loguniform(0.03, 3),
        "ridge": tune.loguniform(0.001, 3),
        "attribute_power": tune.uniform(0.25, 1.5),
    }
    ray.init(include_dashboard=False)
    results = tune.Tuner(
        tune.with_parameters(train, recipe=recipe, stream=build_stream(demo.generate(), recipe.protocol, "val")),
        param_space=space,
        tune_config=tune.TuneConfig(  # without reuse_actors, each trial would also wait seconds for a new process
            search_alg=OptunaSearch(), metric="mHA", mode="max", num_samples=TRIALS, reuse_actors=True
        ),
        run_config=tune.RunConfig(
            storage_path=folder,
            callbacks=[MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="demo")],
        ),
    ).fit()
    assert len(results) == TRIALS and not results.errors


if __name__ == "__main__":
    main(sys.argv[1])
