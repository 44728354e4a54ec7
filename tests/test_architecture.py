import ast
import subprocess
import sys

import pytest

from tests.commands import ROOT

LAYERS = [
    {"__init__"},
    {"errors", "hashing", "labels"},
    {"fields", "files"},
    *({name} for name in ("data", "protocol", "methods", "recipe", "run", "model", "search")),
    {"cluster", "report"},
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


def test_only_the_search_uses_ray_optuna_and_mlflow():
    assert {part_of(path) for path in SOURCES for name in imports(path) if name[0] in ("ray", "optuna", "mlflow")} == {
        "search"
    }


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import czsl.cli", "torch numpy rich ray optuna mlflow"),
        (
            "import czsl.run, czsl.methods as m, scripts.benchmarks.__main__, tests.builders;"
            "list(map(m.learner_class, m.METHODS))",
            "ray optuna mlflow click rich ruamel h5py pandas sklearn matplotlib platformdirs psutil",
        ),
    ],
)
def test_light_parts_load_no_heavy_library(code, absent):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); {code}"
    assert subprocess.run([sys.executable, "-c", blocked], cwd=ROOT).returncode == 0
