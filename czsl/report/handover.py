"""An experiment as a folder from which someone else can rebuild its table."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from czsl.errors import InputError
from czsl.files import safe_name
from czsl.methods.loader.method import Method
from czsl.methods.loader.shipping import refuse_unread, relocated
from czsl.methods.loader.versions import Versions
from czsl.overwriting import write_folder
from czsl.report.tables import formats
from czsl.report.tables.experiments import experiment_tables
from czsl.storage.experiment import Experiment
from czsl.training.config_file import config_text
from czsl.yaml_files import to_yaml

log = logging.getLogger(__name__)

_README = """# {name}

To rebuild the table below, run this in this folder. `--data-root DIR` says where the datasets are on your machine.

```sh
czsl experiment experiment.yaml
```

It repeats every search and every run. The numbers are equal with the versions in `versions.yaml`, on the same kind of
processor, with as many threads a trial. `configs/` has what each repeat selected, and its seed, for
`czsl train --config`.

"""


def write_handover(experiment: Experiment, folder: Path, force: bool, include: Sequence[str] = ()) -> None:
    if not experiment.design:
        raise InputError(f"An earlier release ran {experiment.name}, and kept too little of it. Repeat its command.")
    files = {name: text.encode() for name, text in experiment.design["files"].items()}
    if files:
        log.info("Copied for your metrics: %s.", ", ".join(files))
    methods = _users_methods(experiment)
    refuse_unread(include, methods)
    given: dict[str, str] = {}  # what names each method in the folder
    left_out: dict[str, str] = {}
    for method in methods:
        home = f"methods/{method.code}/" if method.file else ""  # a package is found from the working folder
        copied = relocated(method, partial(Versions(experiment.out).text_of, method), include, home)
        files |= copied.files
        left_out |= copied.left_out
        given[f"{method.name}@{method.code}"] = copied.name

    document = _without_local_paths(experiment.design["document"])
    failed = [row for row in document["rows"] if "@" in row["method"] and row["method"] not in given]
    if failed:
        raise InputError(
            f"The row '{failed[0]['label']}' failed, so there is nothing to hand over. Mend it, or drop it."
        )
    document["rows"] = [{**row, "method": given.get(row["method"], row["method"])} for row in document["rows"]]
    texts, versions = {"experiment.yaml": to_yaml(document)}, list[dict[str, Any]]()
    for number, cell in enumerate(experiment.cells, start=1):
        for repeat, result in enumerate(experiment.results(cell), start=1):
            config, method = result.config, result.recipe.method
            config["data"]["folder"] = None
            if method.file:
                config["method_file"] = given[f"{method.name}@{method.code}"].rpartition(":")[0]
            texts[f"configs/{number}-{safe_name(f'{cell.column}-{cell.label}')}-{repeat}.yaml"] = config_text(config)
            if (used := {**result.versions, "threads": result.recipe.threads}) not in versions:
                versions.append(used)
    texts["versions.yaml"] = to_yaml({"runs": versions, "optuna": experiment.design["optuna"]})
    table = formats.markdown(experiment_tables(experiment)[0])
    texts["README.md"] = _README.format(name=experiment.name) + _files_left_out(left_out) + table
    write_folder(folder, "comparison", files | {name: text.encode() for name, text in texts.items()}, force)


def _users_methods(experiment: Experiment) -> list[Method]:
    """Returns each user's method, with every file that any of its runs read."""
    files: dict[Method, dict[str, str]] = {}
    for cell in experiment.cells:
        for repeat in cell.repeats:
            if not repeat.recipe.method.bundled:
                files.setdefault(repeat.recipe.method, {}).update(repeat.recipe.method.files)
    return [replace(method, files=read) for method, read in files.items()]


def _without_local_paths(document: Mapping[str, Any]) -> dict[str, Any]:
    """Names each dataset by its folder's name alone, which --data-root then finds."""
    datasets = [{**entry, "dataset": Path(entry["dataset"]).name} for entry in document["datasets"]]
    tuned_on = {"tune_on": Path(document["tune_on"]).name} if "tune_on" in document else {}
    return {**document, "datasets": datasets, **tuned_on}


def _files_left_out(digests: Mapping[str, str]) -> str:
    if not digests:
        return ""
    lines = "".join(f"    {name}  {digest}\n" for name, digest in digests.items())
    return (
        "The methods also read the following files, which are not in this folder. Each is listed with the start of "
        f"its SHA-256 digest.\n\n{lines}\n"
    )
