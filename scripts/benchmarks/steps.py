"""One step of ICGZSL, dense, in the last task that has unseen classes."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from czsl.data.dataset import Dataset
from czsl.methods.icgzsl import Icgzsl
from czsl.methods.parts.hallucination import interpolate
from czsl.methods.parts.precision import cpu_has_bf16
from scripts.benchmarks.datasets import SIZES, generated, new_run
from scripts.benchmarks.machine import Figures, fastest, multiply_rate
from tests import literal

VARIANTS: dict[str, dict[str, Any]] = {"64 sampled centres": {"walk_centres": 64}}
if cpu_has_bf16():
    VARIANTS["bf16"] = {"precision": "bf16"}


def icgzsl_steps() -> Figures:
    figures = {}
    for name in SIZES:
        dataset = generated(name)
        step, classes = last_step(dataset, name, sparse=False)
        with FlopCounterMode(display=False) as counter:
            step()
        gflop, rate, seconds = counter.get_total_flops() / 1e9, multiply_rate(), fastest(step, 10)
        literally, _ = last_step(dataset, name, slow=True, sparse=False)
        figures[f"{name}, {classes} classes: GFLOP"] = gflop
        figures[f"{name}: share of the multiply rate"] = gflop / seconds / rate
        figures[f"{name}: speed-up over the literal version"] = fastest(literally, 1) / seconds
        for label, fields in VARIANTS.items():
            variant, _ = last_step(dataset, name, sparse=False, **fields)
            figures[f"{name}: speed-up from {label}"] = seconds / fastest(variant, 10)
    return figures


@torch.no_grad()
def thin_out(learner: Any, attributes: torch.Tensor, density_d: float, density_g: float) -> None:
    """Lowers the hidden biases until those shares of activations fire, as after long training."""
    noisy = torch.cat([torch.randn_like(attributes), attributes], dim=1)
    for network, inputs, density in (
        (learner.discriminator, attributes, density_d),
        (learner.generator, noisy, density_g),
    ):
        hidden = network[0](inputs).flatten()
        network[0].bias -= hidden.kthvalue(round((1 - density) * len(hidden))).values


def last_step(
    dataset: Dataset,
    name: str,
    prepare: Callable[[Any, torch.Tensor], None] | None = None,
    slow: bool = False,
    **fields: Any,
) -> tuple[Callable[[], None], int]:
    run = new_run(dataset, name, "icgzsl", {"split": "reference"}, **fields)
    learner, task = run.learner, run.task(run.stream.schedule.tasks - 2)
    assert isinstance(learner, Icgzsl)
    classes = len(task.attributes)
    learner.means = torch.tensor(dataset.features[:classes])  # image i is of class i
    if prepare:
        prepare(learner, task.attributes)
    step = literal.stepper(learner, task.attributes, interpolate) if slow else learner.stepper(task)
    labels = torch.randint(classes, (learner.config.batch_size,))
    return lambda: step(learner.means[labels], labels), classes
