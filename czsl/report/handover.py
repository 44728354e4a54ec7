"""An experiment as a folder from which someone else can rebuild its table."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from czsl.errors import InputError
from czsl.files import safe_name
from czsl.methods.loader.shipping import relocated
from czsl.methods.loader.versions import Versions
from czsl.overwriting import write_folder
from czsl.report.tables import formats
from czsl.report.tables.experiments import experiment_tables
from czsl.storage.experiment import Experiment
from czsl.training.config_file import config_text
from czsl.yaml_files import to_yaml

_README = """# {name}

To rebuild the table below, run this in this folder. `--data-root DIR` says where the datasets are on your machine.

```sh
czsl experiment experiment.yaml
```

It repeats every search and every run. The numbers are equal with the versions in `versions.yaml`, on the same kind of
processor, with as many threads a trial. `configs/` has what each repeat selected, and its seed, for
`czsl train --config`.

"""


def write_handover(experiment: Experiment, folder: Path, force: bool) -> None:
    if not experiment.design:
        raise InputError(f"An earlier release ran {experiment.name}, and kept too little of it. Repeat its command.")
    files = {name: text.encode() for name, text in experiment.design["files"].items()}
    given, places = dict[str, str](), dict[str, str]()
    recipes = [repeat.recipe for cell in experiment.cells for repeat in cell.repeats]
    for method in dict.fromkeys(recipe.method for recipe in recipes if not recipe.method.bundled):
        method = replace(
            method, files={k: x for each in recipes if each.method == method for k, x in each.method.files.items()}
        )
        own, name = relocated(method, partial(Versions(experiment.out).text_of, method))
        home = f"methods/{method.code}/" if method.file else ""  # a package is found from the working folder
        files |= {os.path.normpath(key if key.startswith("./") else home + key): text for key, text in own.items()}
        given[f"{method.name}@{method.code}"] = home + name
        places[f"{method.name}@{method.code}"] = (home + name).rpartition(":")[0]

    document = dict(experiment.design["document"])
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
            if method.file:
                config["method_file"] = places[f"{method.name}@{method.code}"]
            texts[f"configs/{number}-{safe_name(f'{cell.column}-{cell.label}')}-{repeat}.yaml"] = config_text(config)
            if (used := {**result.versions, "threads": result.recipe.threads}) not in versions:
                versions.append(used)
    texts["versions.yaml"] = to_yaml({"runs": versions, "optuna": experiment.design["optuna"]})
    texts["README.md"] = _README.format(name=experiment.name) + formats.markdown(experiment_tables(experiment)[0])
    write_folder(folder, "comparison", files | {name: text.encode() for name, text in texts.items()}, force)
