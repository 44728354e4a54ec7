"""Runs the examples in the docstrings of the public names. An example may assume `import czsl`, and nothing else."""

import doctest
import inspect
from functools import cached_property

import pytest

import czsl
from czsl.methods import Config, Learner, option

PUBLIC = {name: getattr(czsl, name) for name in czsl.__all__} | {"Config": Config, "Learner": Learner, "option": option}
# These members are czsl's own, although their names have no underscore.
INTERNAL = {"parts", "of"}


def public_members():
    """Returns the methods and properties that the public classes define, by names such as `Study.confirm`."""
    members = {}
    for owner_name, owner in PUBLIC.items():
        if not inspect.isclass(owner):
            continue
        for name, member in vars(owner).items():
            if name.startswith("_") or name in INTERNAL:
                continue
            if inspect.isroutine(member) or isinstance(member, property | cached_property):
                members[f"{owner_name}.{name}"] = getattr(owner, name)
    return members


def arguments_of(function):
    """Returns the names of a function's own arguments, without the options that `takes` lists."""
    if not callable(function) or inspect.isclass(function):
        return []
    parameters = inspect.signature(inspect.unwrap(function)).parameters
    return [name for name in parameters if name not in ("self", "options")]


def examples_of(name):
    return doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__ or "", {"czsl": czsl}, name, None, None)


MEMBERS = public_members()
DOCUMENTED = PUBLIC | MEMBERS
WITH_EXAMPLES = [name for name in DOCUMENTED if examples_of(name).examples]


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    """The examples share a working folder, so that a search which several examples need runs only once."""
    return tmp_path_factory.mktemp("examples")


@pytest.mark.xdist_group("examples")
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_an_example_prints_what_it_shows(name, shared_folder, monkeypatch):
    monkeypatch.chdir(shared_folder)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(examples_of(name), out=report.append)
    assert not outcome.failed, "".join(report)


def test_every_public_name_has_an_example():
    assert [name for name in PUBLIC if name not in WITH_EXAMPLES] == []


def test_every_public_member_has_a_docstring():
    assert [name for name, member in MEMBERS.items() if not member.__doc__] == []


def test_every_method_with_arguments_is_shown_in_its_own_example_or_in_that_of_its_class():
    not_shown = []
    for name, member in MEMBERS.items():
        owner_name, method_name = name.split(".")
        examples = examples_of(name).examples + examples_of(owner_name).examples
        if arguments_of(member) and not any(f"{method_name}(" in example.source for example in examples):
            not_shown.append(name)
    assert not_shown == []


def test_every_argument_is_described():
    undescribed = []
    for name, function in DOCUMENTED.items():
        own_text = (function.__doc__ or "").partition("\nOptions:")[0]
        undescribed += [f"{name}({argument})" for argument in arguments_of(function) if f"{argument}: " not in own_text]
    assert undescribed == []
