"""A message marks the options that it names, and each interface spells them in its own way."""

import ast
import re

import click
import pytest

import czsl
from czsl import cli
from czsl.api.arguments import as_keywords
from czsl.spelling import MARK, as_flags
from tests.commands import ROOT

SOURCES = sorted((ROOT / "czsl").rglob("*.py"))
UNMARKED_FLAG = re.compile(r"(?<![\w-])--[a-z{]")
# A line of text may hold a whole command without backticks, if the reader is meant to copy that line.
COMMAND = re.compile(r"\b(czsl (train|export|report)|squeue|kubectl logs|docker build|pip install) .*")
OTHER_PROGRAMS_ARGUMENTS = ("--log-level warning", "--extra-index-url ")


def texts(node):
    """Yields each string in the code, with {} for an f-string's values. Only the docstring of a command is included."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif isinstance(node, ast.FunctionDef) and any(".command(" in ast.unparse(each) for each in node.decorator_list):
        yield ast.get_docstring(node) or ""
    for child in ast.iter_child_nodes(node):
        is_docstring = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        is_part_of_f_string = isinstance(node, ast.JoinedStr) and isinstance(child, ast.Constant)
        if not is_docstring and not is_part_of_f_string:
            yield from texts(child)


@pytest.fixture(scope="module")
def prose():
    """The package's strings that name a flag. A string without a space is an argument of a program, and not prose."""
    found = [text for path in SOURCES for text in texts(ast.parse(path.read_text()))]
    return [text for text in found if "--" in text and " " in text and not text.startswith(OTHER_PROGRAMS_ARGUMENTS)]


def commands(command=cli.czsl):
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from commands(each)


def test_no_message_or_help_names_an_unmarked_flag(prose):
    def outside_commands_and_marks(text):
        return COMMAND.sub("", re.sub(r"`[^`]*`", "", text))

    assert [text for text in prose if UNMARKED_FLAG.search(outside_commands_and_marks(text))] == []


def test_every_mark_names_a_flag_that_exists(prose):
    flags = {flag for command in commands() for param in command.params for flag in param.opts}
    marked = {f"--{mark[2]}" for text in prose for mark in MARK.finditer(text)}
    assert marked - flags == set()


def test_no_help_shows_a_mark():
    pages = [command.get_help(click.Context(command)) for command in commands()]
    assert [page for page in pages if re.search("`--[a-z]", page)] == []


@pytest.mark.parametrize(
    ("message", "flags", "keywords"),
    [
        ("Give `--seeds 5` or more.", "Give --seeds 5 or more.", "Give `seeds=5` or more."),
        ("`--quick`", "--quick", "`quick=True`"),
        ("A larger `--trials` 2 times", "A larger --trials 2 times", "A larger `trials` 2 times"),
        ("`--select-on next-task`", "--select-on next-task", "`select_on='next-task'`"),
        ("`--features CLIP`", "--features CLIP", "`features='CLIP'`"),
        ("`--labels FILE`", "--labels FILE", "`labels=FILE`"),
        ("`--class NAME`", "--class NAME", "`classes=NAME`"),
        ("`--drop 'row 1'`", "--drop 'row 1'", "`drop='row 1'`"),
        ("`--sbatch=--mem=32G`", "--sbatch=--mem=32G", "`sbatch=['--mem=32G']`"),
        ("`--set memory=balanced`", "--set memory=balanced", "`set={'memory': 'balanced'}`"),
        ("`--set seen_offset=0`", "--set seen_offset=0", "`set={'seen_offset': 0}`"),
        ("`--vary lr=0.1,1`", "--vary lr=0.1,1", "`vary={'lr': [0.1, 1]}`"),
    ],
)
def test_each_interface_spells_a_mark(message, flags, keywords):
    assert as_flags(message) == flags
    assert as_keywords(message) == keywords


@pytest.mark.parametrize("text", ["Run `czsl confirm --top 2`.", "Give it before `--`.", "My error: --seed 1 is odd."])
def test_text_without_a_mark_stays_as_it_is(text):
    assert as_flags(text) == text
    assert as_keywords(text) == text


def test_an_error_outside_a_call_shows_no_mark():
    assert str(czsl.InputError("Give `--force`.")) == "Give --force."


def test_an_error_inside_another_error_is_spelt_for_python(tmp_path):
    file = tmp_path / "experiment.yaml"
    file.write_text("{datasets: [demo], rows: [{method: eszsl, vary: {seed: [1, 2]}}]}")
    with pytest.raises(czsl.InputError, match="row 1: To vary the seed, use `seeds=N`"):
        czsl.experiment(file, dry_run=True, out=tmp_path)


def test_a_failure_is_spelt_for_python_and_is_stored_with_flags(tmp_path):
    with pytest.raises(czsl.SearchError) as raised:
        czsl.search("demo", "class-norm", trials=1, trial_timeout=0.001, in_process=True, no_mlflow=True, out=tmp_path)
    (study,) = raised.value.studies
    assert "a larger `trials`" in study.error
    assert "longer than --trial-timeout," in study.trials.error[0]
    assert "`--" not in study.outputs()[0]


def test_advice_is_spelt_for_python_and_is_stored_with_flags(tmp_path):
    options = {"trials": 0, "seeds": 2, "classes": 12, "tasks": 3, "quick": True, "out": tmp_path}
    forecast = czsl.compare("demo", ["eszsl", "gp-lda"], dry_run=True, in_process=True, **options)
    assert "With `seeds=2`," in forecast.notes[0]
    comparison = czsl.compare("demo", ["eszsl", "gp-lda"], in_process=True, no_mlflow=True, **options)
    notes = " ".join(comparison.record.notes)
    assert "This is a --quick run" in notes
    assert "`--" not in notes
