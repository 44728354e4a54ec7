import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from czsl.methods import ClassNorm, CzslCa, Icgzsl
from czsl.methods.log import POINTS_PER_RUN, Log
from tests.builders import new_run


@given(st.lists(st.integers(1, 700), min_size=1, max_size=4))
def test_however_much_is_logged_a_run_keeps_a_few_true_means(steps_by_task):
    log, values = Log(len(steps_by_task)), iter(everything := np.random.RandomState(0).rand(sum(steps_by_task)))
    for task, steps in enumerate(steps_by_task, start=1):
        for _ in range(steps):
            log.add({"x": next(values)})
        log.end_task(task)
    _, ends, means = zip(*log.points["x"], strict=True)
    assert len(ends) <= POINTS_PER_RUN
    assert ends[-1] == len(everything)
    assert means == pytest.approx([part.mean() for part in np.split(everything, ends[:-1])])


def test_a_tensor_is_logged_as_it_was():
    log, tensor = Log(), torch.ones(())
    log.add({"a": tensor, "b": float("nan")})
    tensor += 1
    log.end_task(1)
    assert log.points == {"a": [(1, 1, 1)], "b": [(1, 1, None)]}


def test_what_is_no_single_number_is_refused():
    with pytest.raises(ValueError, match="single numbers"):
        Log().add({"a": torch.ones(2)})


def test_too_many_names_are_refused():
    with pytest.raises(ValueError, match="up to 32 names"):
        Log().add({f"class_{number}": 0 for number in range(99)})


@pytest.mark.parametrize(
    ("base", "hook", "network"),
    [
        (Icgzsl, "extra_discriminator_loss", "discriminator"),
        (Icgzsl, "extra_generator_loss", "generator"),
        (ClassNorm, "extra_loss", "network"),
        (CzslCa, "extra_loss", "networks"),
    ],
)
def test_a_hook_adds_its_term_to_the_loss(dataset, base, hook, network):
    def size(learner, *batch):
        return 1e4 * next(getattr(learner, network).parameters()).square().sum()

    plain, shrunk = (new_run(dataset, kind, epochs=12) for kind in (base, type("Shrinking", (base,), {hook: size})))
    plain.step()
    shrunk.step()
    assert size(shrunk.learner) < 0.9 * size(plain.learner)
