import ast
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest

from tests.commands import ROOT

LAYERS = [
    {"errors", "hashing", "labels", "lazy"},
    {"fields", "files", "upgrade", "yaml_files"},
    {"overwriting"},
    *(
        {name}
        for name in ("data", "protocol", "methods", "training", "studies", "execution", "tracking", "experiments")
    ),
    {"cluster", "report"},
    {"api"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
SOURCES = sorted((ROOT / "czsl").rglob("*.py"))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def part_of(path):
    return path.relative_to(ROOT / "czsl").parts[0].removesuffix(".py")


def test_imports_point_downwards():
    for path in SOURCES:
        used = {name[1] for name in imports(path) if name[0] == "czsl" and name[1:] and name[1] in RANK}
        assert all(RANK[part] < RANK[part_of(path)] for part in used - {part_of(path)}), path


@pytest.mark.parametrize(
    ("library", "part"), [("ray", "execution"), ("optuna", "studies"), ("mlflow", "tracking"), ("click", "cli")]
)
def test_a_large_library_is_known_to_one_folder(library, part):
    assert {part_of(path) for path in SOURCES for name in imports(path) if name[0] == library} == {part}


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [*project["dependencies"], *project["optional-dependencies"]["extract"]]
    declared, providers = {re.split(r"[^\w.-]", line)[0] for line in lines}, metadata.packages_distributions()
    used = {name[0] for path in SOURCES for name in imports(path)} - {"czsl", *sys.stdlib_module_names}
    assert {name for name in used if not declared & {each.lower() for each in providers[name]}} == set()


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import czsl.cli", "torch numpy rich ray optuna mlflow"),
        ("import czsl.api.results", "torch ray mlflow pandas matplotlib"),
        ("import czsl.api.searching, czsl.api.training, czsl.execution.on_ray", "ray mlflow"),
        (
            "import czsl.training.model, czsl.training.contract;"
            "import czsl.methods.core.catalogue as m, scripts.benchmarks.__main__, tests.builders;"
            "list(map(m.learner_class, m.METHODS))",
            "ray optuna mlflow click rich ruamel h5py pandas sklearn matplotlib platformdirs psutil pyarrow",
        ),
    ],
)
def test_light_parts_load_no_heavy_library(code, absent):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); {code}"
    assert subprocess.run([sys.executable, "-c", blocked], cwd=ROOT).returncode == 0
