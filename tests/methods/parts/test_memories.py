from typing import get_args

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from czsl.errors import MethodError
from czsl.methods import Problem, Task
from czsl.methods.parts.memories import POLICIES, Memory, Policy, running_mean

OF_REAL_EXAMPLES = ["balanced", "reservoir", "ring", "mean-of-features"]


def offered(policy, size, counts, seed=0):
    """Yields after each task. A feature is the example's own number, and then its label."""
    torch.manual_seed(seed)
    memory, classes, images = Memory(policy, size, Problem(2, 1, sum(map(len, counts)), len(counts))), 0, 0
    for number, sizes in enumerate(counts):
        labels = classes + torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
        features = torch.stack([images + torch.arange(len(labels)), labels], dim=1).float()
        classes, images = classes + len(sizes), images + len(labels)
        memory.offer(Task(number, features, labels, torch.zeros(classes, 1)))
        yield memory, classes, images


@given(
    st.sampled_from(OF_REAL_EXAMPLES),
    st.integers(0, 60),
    st.lists(st.lists(st.integers(1, 12), min_size=1, max_size=4), min_size=1, max_size=4),
)
def test_a_memory_keeps_true_examples_once_each_within_its_size(policy, size, counts):
    available, before, earlier = torch.tensor([count for task in counts for count in task]), set(), 0
    for memory, classes, images in offered(policy, size, counts):
        kept = memory.features[:, 0].tolist()
        assert len(set(kept)) == len(kept) <= size
        assert torch.equal(memory.features[:, 1].long(), memory.labels)
        assert {example for example in kept if example < earlier} <= before
        share = size // (classes if policy == "balanced" else len(available))
        if policy == "reservoir":
            assert len(kept) == min(size, images)
        elif share:
            assert torch.equal(memory.labels.bincount(), available[:classes].clamp(max=share))
        else:
            assert len(set(memory.labels.tolist())) == len(kept) == min(size, classes)
        before, earlier = set(kept), images


def test_the_reservoir_keeps_every_example_equally_often():
    finals = (list(offered("reservoir", 6, [[4], [16], [10]], seed))[-1][0] for seed in range(1000))
    shares = torch.cat([memory.features[:, 0] for memory in finals]).long().bincount() / 1000
    assert shares.tolist() == pytest.approx([0.2] * 30, abs=0.05)


def test_the_running_mean_follows_its_recurrence():
    rows, mean = torch.rand(6, 3), None
    for row in rows:
        mean = row if mean is None else 0.7 * mean + 0.3 * row
    torch.testing.assert_close(running_mean(rows), mean)


def test_mean_of_features_drops_an_outlier():
    memory, features = Memory("mean-of-features", 9, Problem(1, 1, 1, 1)), torch.tensor([[100.0]] + [[0.0]] * 9)
    memory.offer(Task(0, features, torch.zeros(10, dtype=torch.long), torch.zeros(1, 1)))
    assert memory.features.tolist() == [[0]] * 9


def test_generative_replay_keeps_what_is_classified_correctly():
    memory, attributes = Memory("generative", 0, Problem(3, 3, 3, 1)), torch.eye(3)
    memory.regenerate(attributes, 4, lambda rows: rows * torch.tensor([1, -1, 1]), lambda x, a: x @ a.T)
    assert memory.labels.tolist() == [0] * 4 + [2] * 4


def test_a_config_offers_exactly_the_policies_that_have_a_class():
    assert get_args(Policy) == tuple(POLICIES)


def test_a_generative_memory_refuses_real_examples():
    with pytest.raises(MethodError, match="regenerate"):
        next(offered("generative", 6, [[4]]))
