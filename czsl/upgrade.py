"""Brings a record of an earlier format up to date as it is read. No stored file is rewritten.

Each kind of record has a function here, which the reader of that record calls first. So the rest of czsl sees only
today's shape. A missing field is filled because it is absent. The format's number is consulted only where a stored
value has changed its meaning. A new metric needs no entry here, since a metric that a record lacks reads as None.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

from czsl.hashing import digest

Record = Mapping[str, Any]
T = TypeVar("T")  # a class of a higher layer, which this module cannot import

TYPED_DIGITS = 7
TRANSFER_METRICS = ("BWT", "forgetting")  # the metrics that format 1 computed wrongly
_SLIPS_OF_FORMAT_1 = (
    "NameError",
    "UnboundLocalError",
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "SyntaxError",
    "MethodError",
)


def run(stored: Record, path: Path) -> Record:
    """Upgrades a stored run. Format 1 gave no format, and kept the stage only in the file's name."""
    return {"format": 1, "on": path.name.partition("-")[0], "logs": {}, "first_offset": None, **stored}


def result_of_run(stored: Record, result: T, scored_again: Callable[[], T]) -> T:
    """Returns the result of an upgraded run. Format 1 stored wrong transfer metrics, so its runs are scored again."""
    return scored_again() if has_wrong_transfer(stored) else result


def run_inside(study: Path, name: str) -> Path | None:
    """Returns the file of a run that format 1 kept in its study's folder, and None for a later one."""
    return study / "runs" / f"{name}.npz" if name.startswith(("val-", "test-")) else None


def runs_inside_studies(out: Path) -> list[Path]:
    """Returns the files of all the runs that format 1 kept in the studies' folders."""
    return sorted(out.glob("studies/*/runs/[!.]*.npz"))


def study(stored: Record, path: Path) -> dict[str, Any]:
    """Upgrades `study.json`. Before format 3, a study did not note when, how and for what it was used."""
    return {"used": path.stat().st_mtime, "repeat": False, "provenance": {}, **stored}


def libraries(stored: Record, versions_of_best_trial: Callable[[], Record]) -> dict[str, str]:
    """Returns the library versions that a study began with. An early study noted them only in its trials."""
    if "libraries" in stored:
        return dict(stored["libraries"] or {})
    return dict(versions_of_best_trial())


def study_spec(stored: Record) -> Record:
    """Upgrades what a study searches. Before format 3, no study was bound to a pruner."""
    return {"overrides": {}, "pruner": None, **stored}


def code_versions(recipes: Iterable[Record]) -> list[dict[str, Any]]:
    """Returns the versions of a user's method that the default recipes of its studies name.

    Before format 3, a version had no record of its own. Format 1 stored no code, so its one version has an empty code.
    """
    return [
        {"method": recipe["method"], "code": recipe.get("code", ""), "fields": list(recipe["params"])}
        for recipe in recipes
    ]


def needs_checksum(stored: Record) -> bool:
    """Whether a JSON record without a checksum is damaged. Format 1 wrote no checksums."""
    return stored["format"] > 1


def may_be_of_format_1(journal_line: bytes) -> bool:
    """Whether a line of a journal may be from format 1, which wrote no checksums.

    A resumed journal of format 1 begins with such lines. After any other line, a missing checksum means damage.
    """
    return b'"checksum": "' not in journal_line[-40:]


def trained(stored: Record) -> Record:
    """Upgrades a record of `czsl train`. Format 1 stored no run beside it, and format 2 noted no provenance."""
    return {"runs": [], "name": None, "provenance": {}, **stored}


def trial(stored: Record, params: Record) -> Record:
    """Upgrades the attributes of a trial that ran with `params`.

    Before format 3, an offset that the search chose looks like a solved offset. So `recipe` is told that it is not.
    """
    if "result" not in stored or not isinstance(params.get("seen_offset"), float):
        return stored
    config = {"calibration": None, **stored["result"]["config"]}
    return {**stored, "result": {**stored["result"], "config": config}}


def values_by_task(stored: Record, intermediate_values: Mapping[int, float]) -> Mapping[int, float]:
    """Returns a trial's value after each task. Earlier formats kept them as Optuna's intermediate values."""
    if "by_task" in stored:
        return dict(enumerate(stored["by_task"], start=1))
    return intermediate_values


def has_wrong_transfer(stored: Record) -> bool:
    """Whether BWT and forgetting must be computed again from the runs. Format 1 took them at the offset."""
    return stored["format"] == 1


def has_state_dict(stored: Record) -> bool:
    """Whether a saved model holds only its learner's `state_dict()`, as in format 1, and not a snapshot."""
    return stored["format"] == 1


def recipe(stored: Record) -> Record:
    """Upgrades a recipe. Before format 3, an offset that `auto` solved for was stored as if it had been typed.

    Its digits tell the two apart: a solved offset has about sixteen. Before format 4, `past` pooled only one task.
    """
    stored = {"pooled_tasks": 1, **stored}
    offset = (stored.get("params") or {}).get("seen_offset")
    if float(stored["format"]) >= 3 or not isinstance(offset, float) or float(f"{offset:.{TYPED_DIGITS}g}") == offset:
        return stored
    return {"calibration": {"rule": "auto", "offset": offset, "solved_for": None}, **stored}


def blame(stored: Record) -> str:
    """Returns whose fault a failed trial was.

    Format 1 stored no blame, so it is told from that format's messages. Format 3 blamed the configuration for two
    kills from outside.
    """
    message = stored["error"]
    if message.endswith("That happened twice: is memory short?"):
        return "machine"
    if "blame" in stored:
        return stored["blame"]
    if message.startswith(("Its worker died", "Out of GPU memory")):
        return "machine"
    return "method" if message.partition(":")[0] in _SLIPS_OF_FORMAT_1 else "configuration"


def is_name_of_lambda(stored_name: str, definition: object) -> bool:
    """Whether a saved model means that function. Before format 3, a space followed the qualified name of a lambda."""
    qualified_name, _, _ = stored_name.partition(" ")
    return getattr(definition, "__qualname__", None) == qualified_name


def config(stored: Record) -> Record:
    """Upgrades a config, which is a recipe in a file. Format 2 also recorded how many images were scored at once."""
    return recipe({key: value for key, value in stored.items() if key != "score_rows"})


def summary(stored: Record) -> Record:
    """Upgrades a run's summary. Before format 3, a user's learner that did not declare its memory had 0."""
    config = stored["config"]
    changes: dict[str, Any] = {}
    if has_wrong_transfer(config) and config["params"]["seen_offset"]:
        changes = dict.fromkeys(TRANSFER_METRICS)
    if config["format"] < 3 and ":" in config["method"] and not stored["memory"]:
        changes["memory"] = None
    harmonic = stored["curves"]["harmonic"]
    absent = {
        "seeded": config["method"] not in ("gp-lda", "eszsl"),
        "parameters": None,
        "lastH": harmonic[-1] if harmonic else None,  # unlike other missing metrics, this one is known from the curve
    }
    return {**absent, **stored, **changes}


def model(stored: Record) -> dict[str, Any]:
    """Upgrades a saved model. Before format 4 it kept no validation rows, and noted no training rows and no score."""
    stored = _with_tasks(stored)
    method = stored["recipe"]["method"]
    tasks = stored["recipe"]["protocol"]["tasks"]
    bundled_holders = ["features"] if method in ("rail", "lsrgan") else []
    absent: dict[str, Any] = {
        "device": "cpu",
        "about": {},
        "scaler": None,
        "validation": None,
        "history": {},
        "row_holders": None if ":" in method else bundled_holders,
        "taught": len(stored["tasks"]) > (tasks if isinstance(tasks, int) else len(tasks)),
    }
    return {**absent, **stored}


def _with_tasks(stored: Record) -> dict[str, Any]:
    """Before format 3, a saved model listed neither its tasks nor what it had lost of a user's learner."""
    if stored["format"] >= 3 and "tasks" in stored:
        return dict(stored)
    names = stored["class_names"][: stored["seen"]]
    protocol = stored["recipe"]["protocol"]
    count = stored["sizes"][3]
    count -= bool(stored["recipe"].get("skip_last_task"))
    sizes = protocol["tasks"] if isinstance(protocol["tasks"], list | tuple) else None
    ends = list(accumulate(sizes or (len(names) // count + (task < len(names) % count) for task in range(count))))
    tasks = [{"classes": names[start:end], "images": None} for start, end in zip([0, *ends], ends, strict=False)]
    lost = ["all but its tensors and numbers"] if has_state_dict(stored) else list(_lost(stored["learner"], "", set()))
    return {**stored, "tasks": tasks, "taught_offset": None, "lost": lost if ":" in stored["recipe"]["method"] else []}


def _lost(node: Any, path: str, visited: set[int]) -> Iterator[str]:
    if not isinstance(node, dict | list) or id(node) in visited:
        return
    visited.add(id(node))
    if isinstance(node, dict) and node.keys() == {"kind"} and node["kind"] == "lost":
        yield path
    for name, inner in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _lost(inner, path or ("" if name == "attributes" else str(name)), visited)


def confirmation(stored: Record, objective: str, default_rule: object) -> Record:
    """Upgrades a confirmation. `objective` and `default_rule`, the default's `seen_offset`, are those of its study.

    Format 1's wrong transfer metrics become None. Before format 4, all test seeds shared their validation images, and
    the rule `past` pooled one task.
    """
    upgraded = {"objective": objective, "calibration": None, "own_splits": False, "pooled_tasks": 1, **stored}
    if "offsets" not in stored:
        upgraded |= _offsets_and_rules(stored, default_rule)
    for name in rescored_sides(stored):
        upgraded[name] = {**stored[name], **dict.fromkeys(TRANSFER_METRICS)}
    return upgraded


def rescored_sides(stored: Record) -> dict[str, str]:
    """Maps each field of a confirmation that must be scored again to the side whose runs give the scores."""
    return {"test": "winner", "default": "default"} if has_wrong_transfer(stored) else {}


def _offsets_and_rules(stored: Record, default_rule: object) -> Record:
    """Before format 3, all runs of one side shared an offset. Format 1 kept the default's offset only in its runs."""
    shared = {
        "winner": stored["result"]["config"]["params"]["seen_offset"],
        "default": stored.get("default_offset"),
        "calibrated default": (stored.get("calibration") or {}).get("offset"),
    }
    runs = stored["runs"]
    offsets = {side: [offset] * len(runs[side]) for side, offset in shared.items() if side in runs}
    rules = {side: "auto" if offset else offset for side, offset in shared.items() if side in runs}
    if "default_offset" not in stored:
        rules["default"] = default_rule
    return {"offsets": offsets, "rules": rules}


def experiment(stored: Record, path: Path) -> dict[str, Any]:
    """Upgrades an experiment. Format 2 noted neither its time, nor the leads, nor contrasts in a user's metrics."""
    stored = _with_repeats(stored)
    cells = [{"own_contrasts": {}, **cell} for cell in stored["cells"]]
    upgraded = {"made": path.stat().st_mtime, "leads": [], **stored, "cells": cells}
    if stored.get("design") and not stored["ranked"]:  # format 3 did not write into the document that it is a sweep
        upgraded["design"] = {**stored["design"], "document": {**stored["design"]["document"], "sweep": True}}
    return upgraded


def _with_repeats(stored: Record) -> Record:
    """Before format 3, the seeds of one class order shared one search and one offset."""
    if "independent_repeats" in stored:
        return stored
    cells = []
    for cell in stored["cells"]:
        repeats = [
            {"recipe": order["recipe"], "picked": order["picked"], "study": order["study"], "run": run}
            for order in cell["orders"]
            for run in order["runs"]
        ]
        marks = [*cell["marks"], *(["calibrated on future classes"] if _used_future_classes(cell) else [])]
        kept = {key: value for key, value in cell.items() if key != "orders"}
        if kept["metrics"]:
            undeclared = ":" in cell["method"] and not cell["metrics"]["memory"]["mean"]
            kept["metrics"] = {**cell["metrics"], "parameters": None, **({"memory": None} if undeclared else {})}
        cells.append({**kept, "repeats": repeats, "marks": marks, "contrast": _contrast(cell, stored["cells"])})
    return {**stored, "cells": cells, "overall": [], "independent_repeats": False}


def is_current_copy(copied: str | None, copied_at: float, experiment: Any) -> bool:
    """Whether format 3 made this copy of an experiment in MLflow, and the experiment has not run since.

    That format's stamp covered no notes and no contrasts, so the time decides too. Replacing every such copy would lose
    what users added.
    """
    cells = [
        [cell.error, str(cell.metrics.get(experiment.objective)), *cell.own_contrasts] for cell in experiment.cells
    ]
    return copied == digest(cells) and copied_at >= experiment.made


def owner_of_run(tagged: str | None, folder: str, on_server: bool) -> str | None:
    """Returns the results folder that made an MLflow run, or None if that is unknown.

    Before format 3, a run named no owner. In a folder's own database, such a run can only be that folder's.
    """
    return tagged or (None if on_server else folder)


def wrong_transfer_metrics(logged: Mapping[str, float], known: Record) -> dict[str, float]:
    """Returns NaN for each transfer metric that format 1 logged wrongly, since MLflow cannot delete a metric."""
    unknown = [f"val_{name}" for name in TRANSFER_METRICS if known[name] is None]
    return {name: math.nan for name in unknown if not math.isnan(logged.get(name, math.nan))}


def version_tags(tags: Mapping[str, str], created: float) -> dict[str, str]:
    """Upgrades the tags of a config in MLflow's registry. Earlier formats did not note when its study ran."""
    return {"started": repr(created), "used": "0", "repeat": "false", **tags}


def config_note(note: Record) -> Record:
    """Upgrades the section `result` of a config. Format 1 did not count the trials."""
    return {"trials": 0, **note}


def _used_future_classes(cell: Record) -> bool:
    return any(
        each["protocol"]["setting"] == "static"
        and (each["params"]["seen_offset"] == "auto" or "calibration" in recipe(each))
        for each in (order["recipe"] for order in cell["orders"])
    )


def _contrast(cell: Record, cells: Sequence[Record]) -> Record | None:
    """Returns a cell's contrast, without a verdict that would not be given today."""
    if not (contrast := cell["contrast"]):
        return None
    baseline = next(each for each in cells if (each["column"], each["label"]) == (cell["column"], contrast["baseline"]))
    bare = {"baseline": contrast["baseline"], "mean": contrast["mean"]}
    if ("calibrated" in cell["marks"]) != ("calibrated" in baseline["marks"]):
        return {**bare, "untested": "calibrated differently"}
    if contrast["low"] is None or max(-contrast["low"], contrast["high"]) > 100:
        return {**bare, "untested": "too few repeats"}
    return contrast


def is_outdated_description(text: str) -> bool:
    """Whether format 2 wrote this description of an MLflow experiment or a registered model, and not the user."""
    return text.startswith("czsl's searches") or "tag 'config' is a file" in text
