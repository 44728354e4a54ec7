"""Rebuilds the comparison tables of docs/results.md, in Markdown: `python scripts/compare.py TABLE --data-root DIR`."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from czsl.data import source as sources
from czsl.methods.core.method import Method
from czsl.methods.parts.precision import cpu_has_bf16
from czsl.protocol.gain import paired_gain, statistic
from czsl.protocol.stream import build_stream
from czsl.training.recipe import Recipe
from czsl.training.result import Result
from czsl.training.run import Run

SEEDS = (1, 2, 3)
PRECISION = "bf16" if cpu_has_bf16() else "float32"
FIRST_50 = {"classes": 50, "tasks": 5}
SEARCHED = ("gp-lda", "eszsl")
METHOD_ROWS = [
    *("icgzsl", "icgzsl hallucination=dictionary", "icgzsl memory=generative", "icgzsl hallucination=unseen"),
    *("bd-cgzsl", "bd-cgzsl-in", "class-norm"),
    *(f"class-norm retention={kind}" for kind in ("none", "agem", "ewc", "mas")),
    *("czsl-ca", "seq-cada", "czsl-cv", "seq-cvae", "dvgr", "a-czsl", *SEARCHED, "gazsl", "lsrgan"),
]
Row = list[str]


def methods(root: Path, out: Path) -> Iterator[Row]:
    yield ["Data", "Method", "Kind", "Tuned", "mSA", "mUA", "mHA", "BWT", "Memory", "CPU s"]
    for dataset in ("cub", "sun"):
        for row in METHOD_ROWS:
            method, *assignments = row.split()
            fields: dict[str, Any] = {"seen_offset": "auto", **dict(text.split("=") for text in assignments)}
            fields |= _search(dataset, method, root, out) if method in SEARCHED else {"precision": PRECISION}
            offline = method in ("gazsl", "lsrgan")
            protocol = {"classes": 50, "setting": "offline"} if offline else FIRST_50
            results = _test_runs(
                sources.named(dataset), root, method, protocol, fields, SEEDS[: 1 if method in SEARCHED else None]
            )
            yield [
                *(f"mini-{dataset.upper()}", f"`{row}` (offline)" if offline else f"`{row}`", results[0].marks[0]),
                "40 trials" if method in SEARCHED else "offset",
                *(_spread(results, name) for name in ("mSA", "mUA", "mHA", "BWT")),
                *(str(max(result.memory for result in results)), f"{min(result.seconds for result in results):.0f}"),
            ]


def gazsl(root: Path, out: Path) -> Iterator[Row]:
    yield ["Descriptions", "`inductive_loss`", "Unseen top-1", "H", "AUC", "AUC gain (95% interval)"]
    for attributes in ("att", "text"):
        source, baseline = sources.named("cub", attributes=attributes), list[Result]()
        for loss in ("none", "creativity", "grw"):
            fields = {"inductive_loss": loss, "steps": 600, "precision": PRECISION}
            results = _test_runs(source, root, "gazsl", {"setting": "offline"}, fields, SEEDS)
            baseline = baseline or results
            scores = (_spread(results, name) for name in ("top1", "mHA", "mAUC"))
            yield [attributes, loss, *scores, _gain("mAUC", results, baseline)]


def centres(root: Path, out: Path) -> Iterator[Row]:
    """Five centres are the share of these 50 classes that 64 are of SUN's 717."""
    yield ["Data", "`walk_centres`", "mHA", "Gain (95% interval)"]
    for dataset in ("cub", "sun"):
        baseline: list[Result] = []
        for count in (0, 5):
            fields = {"walk_centres": count, "epochs": 5, "hidden": 1024, "precision": PRECISION}
            results = _test_runs(sources.named(dataset), root, "icgzsl", FIRST_50, fields, SEEDS)
            baseline = baseline or results
            yield [
                f"mini-{dataset.upper()}",
                str(count or "all"),
                _spread(results, "mHA"),
                _gain("mHA", results, baseline),
            ]


def _search(dataset: str, method: str, root: Path, out: Path) -> dict[str, Any]:
    flags = {"dataset": dataset, "method": method, "data-root": root, "out": out, "set": "seen_offset=auto", **FIRST_50}
    words = [sys.executable, "-m", "czsl", "search", "--json", "--max-concurrent=1"]
    found = subprocess.run(words + [f"--{k}={v}" for k, v in flags.items()], stdout=subprocess.PIPE, check=True)
    return json.loads(found.stdout)["best"]["config"]["params"]


def _test_runs(
    source: sources.Source,
    root: Path,
    method: str,
    protocol: dict[str, Any],
    fields: dict[str, Any],
    seeds: tuple[int, ...],
) -> list[Result]:
    """At the method's quick budget, on one thread. A validation run with seed 0 solves for an `auto` offset."""
    dataset, source = sources.load(source, root, warn=False)
    recipe, cpu = Recipe.new(Method.of(method), source, protocol, fields, threads=1, quick=True), torch.device("cpu")
    if recipe.config.seen_offset == "auto":
        recipe = Run(recipe, build_stream(dataset, recipe.protocol, "val"), cpu).finish().recipe
    results, stream = [], build_stream(dataset, recipe.protocol, "test")
    for seed in seeds:
        started, result = time.process_time(), Run(replace(recipe, seed=seed), stream, cpu).finish()
        results.append(replace(result, seconds=time.process_time() - started))
    return results


def _spread(results: list[Result], name: str) -> str:
    return str(statistic([result.metrics[name] for result in results]) or "–")


def _gain(name: str, results: list[Result], baseline: list[Result]) -> str:
    if results is baseline:
        return ""
    gain = paired_gain(name, *([result.scored for result in side] for side in (results, baseline)))
    return f"{gain.mean:+.1f} ({gain.low:+.1f} to {gain.high:+.1f})"


if __name__ == "__main__":
    tables = {"methods": methods, "gazsl": gazsl, "centres": centres}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--data-root", type=Path, required=True, help="the folder that holds CUB and SUN")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="for the searches")
    arguments = parser.parse_args()
    for number, cells in enumerate(tables[arguments.table](arguments.data_root, arguments.out)):
        print(f"| {' | '.join(cells)} |" + f"\n|{'---|' * len(cells)}" * (number == 0), flush=True)
