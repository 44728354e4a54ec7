import argparse
import collections
import enum
import random
import threading
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from torch import nn
from torch.nn import utils
from torch.nn.utils import parametrizations

from czsl.methods import Config, Icgzsl, Learner, Problem
from czsl.methods.state.snapshot import PACKED, restore, snapshot
from tests.builders import new_run, through_a_file
from tests.learners import Hoarder

Pair = collections.namedtuple("Pair", "left right")


@dataclass
class Box:
    content: object


class Side(enum.Enum):
    LEFT, RIGHT = 1, 2


class Holder(Learner):
    KINDS = Pair, Box, Side

    def learn(self, task): ...

    def scores(self, features, attributes): ...


def new(kind=Holder):
    return kind(Config(), Problem(4, 3, 5, 2))


def reopened(learner):
    (fresh := new(type(learner))).load_state_dict(through_a_file(learner.state_dict()))
    return fresh


def described(value):
    """Equal for values of the same types and contents, all the way down."""
    if isinstance(value, torch.Tensor):
        return "tensor", described(value.numpy())
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return type(value), [(described(key), described(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(repr, value))
    if isinstance(value, list | tuple | collections.deque):
        return type(value), getattr(value, "maxlen", None), [*map(described, value)]
    return (type(value), described(vars(value))) if isinstance(value, Box | SimpleNamespace) else repr(value)


SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
NUMBERS = st.sampled_from([np.float32, np.float64, np.int64, np.uint8, bool])
KEYS = st.none() | st.integers(-(2**70), 2**70) | st.text(max_size=3) | st.tuples(st.integers(), st.booleans())
LEAVES = st.one_of(
    KEYS,
    st.floats(),
    st.binary(max_size=3),
    st.sampled_from([*Side, Path("a/b"), torch.float16, torch.device("cpu"), range(1, 9, 2), 1j, np.dtype("f2")]),
    arrays.arrays(NUMBERS | arrays.unicode_string_dtypes(max_len=3) | arrays.datetime64_dtypes(), SHAPES),
    arrays.arrays(NUMBERS, SHAPES).map(torch.tensor),
    arrays.arrays(NUMBERS, ()).map(lambda array: array[()]),
    st.sets(KEYS, max_size=3),
    st.lists(KEYS, max_size=3).map(collections.Counter),
)


def containers(inner):
    lists, dicts = st.lists(inner, max_size=3), st.dictionaries(KEYS, inner, max_size=3)
    return st.one_of(
        *(lists, lists.map(tuple), lists.map(lambda items: collections.deque(items, 5))),
        *(dicts, dicts.map(collections.OrderedDict), dicts.map(lambda items: collections.defaultdict(list, items))),
        *(st.builds(Pair, inner, inner), st.builds(Box, inner), st.builds(SimpleNamespace, x=inner)),
    )


@given(st.lists(st.recursive(LEAVES, containers, max_leaves=8), min_size=3, max_size=6))
def test_nested_state_comes_back_as_it_was(values):
    (learner := new()).kept = values
    learner.first = values[0]
    assert not snapshot(learner).lost
    back = reopened(learner)
    assert described([back.kept, back.first]) == described([values, values[0]])


def test_what_was_one_object_is_one_again():
    learner, table = new(), torch.zeros(3, 2)
    learner.a = learner.b = [table, table[1]]
    learner.a.append(learner.a)
    back = reopened(learner)
    back.a[0] += 1
    assert back.a is back.b is back.a[2]
    assert back.a[1].tolist() == [1, 1]
    assert table.sum() == 0


def test_generators_go_on_where_they_were():
    learner = new()
    learner.generators = np.random.default_rng(1), np.random.RandomState(1), random.Random(1)
    learner.of_torch = torch.Generator().manual_seed(1)  # unseeded, it would match a new one with no state restored
    back = reopened(learner)
    for original, restored in zip(learner.generators, back.generators, strict=True):
        assert restored.random() == original.random()
    assert torch.rand(1, generator=back.of_torch) == torch.rand(1, generator=learner.of_torch)


def test_layers_and_optimisers_that_were_made_while_learning_come_back_joined():
    def step(learner):
        learner.optimiser.zero_grad()
        learner.heads[1](learner.heads[0](torch.ones(2, 1, 3))[0]).square().sum().backward()
        learner.optimiser.step()
        return learner.heads[1].weight.tolist()

    learner = new()
    learner.heads = [nn.LSTM(3, 2), nn.Linear(2, 1)]
    learner.optimiser = torch.optim.Adam([weight for head in learner.heads for weight in head.parameters()], 0.1)
    step(learner)
    back = reopened(learner)
    assert [step(back), step(back)] == [step(learner), step(learner)]


class Variant(Icgzsl):
    pass


@pytest.mark.parametrize(("method", "fields"), [(Hoarder, {}), (Variant, {"epochs": 1, "hidden": 8})])
def test_a_run_of_a_users_method_is_the_same_across_checkpoints(dataset, method, fields):
    broken = new_run(dataset, method, **fields)
    while not broken.finished:
        broken.step()
        kept, broken = broken.snapshot(), new_run(dataset, method, **fields)
        assert not kept.lost
        broken.restore(through_a_file(kept.state))
    assert np.array_equal(broken.evaluation.gaps, new_run(dataset, method, **fields).finish().evaluation.gaps)


@pytest.mark.parametrize(
    "wrap", [utils.spectral_norm, utils.weight_norm, parametrizations.spectral_norm, parametrizations.weight_norm]
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_normalised_layers_and_parsed_arguments_are_kept(wrap):
    class Normalised(Holder):
        def __init__(self, config, problem):
            super().__init__(config, problem)
            self.layer, self.arguments = wrap(nn.Linear(3, 2)), argparse.Namespace(scale=1)

    learner = new(Normalised)
    learner.layer(torch.ones(3))
    learner.arguments.scale = 2
    kept = snapshot(learner)
    assert not kept.lost
    restore(back := new(Normalised), through_a_file(kept.state))
    assert back.layer(torch.ones(3)).tolist() == learner.layer(torch.ones(3)).tolist()
    assert back.arguments.scale == 2


def test_what_cannot_be_kept_is_named():
    class Marked(Holder):
        transient = ("file",)

    learner, table = new(Marked), np.zeros((2, 2))
    learner.file, learner.deep, learner.table, learner.row = threading.Lock(), [Box(threading.Lock())], table, table[1]
    learner.act = lambda x: x + table
    assert [words.split()[0] for words in snapshot(learner).lost] == ["deep.content", "act", "row"]


def test_a_learner_that_stores_its_own_state_as_it_had_to_still_does():
    class Careful(Holder):
        def state_dict(self):
            return {**super().state_dict(), "count": repr(self.count)}

        def load_state_dict(self, state):
            self.head = nn.Linear(*state["head"]["weight"].shape[::-1])
            self.count = iter(range(int(state.pop("count") != "")))
            super().load_state_dict(state)

    learner = new(Careful)
    learner.head, learner.count, learner.forgotten = nn.Linear(2, 3), iter(range(1)), [1, 2]
    kept = snapshot(learner)
    assert not kept.lost
    restore(back := new(Careful), through_a_file(kept.state))
    assert torch.equal(back.head.weight, learner.head.weight)
    assert [*back.count] == [0]
    assert back.forgotten == [1, 2]


@pytest.mark.parametrize(
    "node",
    [
        {"kind": "code", "name": "os:system", "cells": []},
        {"kind": "code", "name": "torch:load", "cells": []},
        {"kind": "object", "class": "subprocess:Popen", "attributes": {}},
    ],
    ids=str,
)
def test_a_file_can_name_only_the_methods_own_code_and_torchs_layers(node):
    with pytest.raises(ValueError, match="which the method's code does not"):
        new().load_state_dict({PACKED: {"x": node}})
