"""Speed and memory, as ratios within one run. The parts that start no command need only torch and SciPy."""

import argparse
import json
import sys

import torch

from scripts.benchmarks import gpu, paper_run, pruning, quick_runs, searchers, searches, sparse, steps, trials
from scripts.benchmarks.machine import describe

PARTS = {
    "steps": steps.icgzsl_steps,
    "paper-run": paper_run.paper_run,
    "quick": quick_runs.quick_runs,
    "sparse-worst": sparse.worst_cases,
    "sun-cost": sparse.sun_cost,
    "birds": trials.birds,
    "classifier": trials.classifier_share,
    "scaling": trials.scaling,
    "memory": trials.sun_memory,
    "commands": searches.commands,
    "search": searches.overhead,
    "searchers": searchers.searchers,
    "pruning": pruning.pruning,
    "peer": searches.peer,
    "executors": searches.executors,
    "listing": searches.listing,
    "copies": searches.copies,
    "gpu": gpu.trials,
}


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    results = {}
    for name, measure in {"machine": describe, **{name: PARTS[name] for name in arguments.parts or PARTS}}.items():
        results[name] = measure()
        lines = [f"  {key}: {f'{x:.4g}' if isinstance(x, float) else x}" for key, x in results[name].items()]
        print(name, *lines, sep="\n", file=sys.stderr if arguments.json else sys.stdout, flush=True)
    if arguments.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
