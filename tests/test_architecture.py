import ast
import graphlib
import itertools
import re
import subprocess
import sys
import tomllib
from collections import Counter
from importlib import metadata

import pytest

import czsl
from tests.commands import ROOT

LAYERS = [
    {"spelling"},
    {"errors", "hashing", "labels", "lazy", "libraries", "locks", "version"},
    {"upgrade"},
    {"fields", "files", "yaml_files"},
    {"options", "overwriting"},
    *(
        {name}
        for name in ("data", "ingest", "protocol", "request", "methods", "training", "hpo", "storage", "execution")
    ),
    {"tracking"},
    {"workflows"},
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


def module_graph():
    """With the imports inside functions, and those that only a type checker follows."""
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in SOURCES
    }
    return {
        module: {
            next(name for name in (".".join(parts), ".".join(parts[:-1])) if name in modules)
            for parts in imports(path)
            if parts[0] == "czsl"
        }
        for module, path in modules.items()
    }


def test_there_is_no_import_cycle():
    assert len([*graphlib.TopologicalSorter(module_graph()).static_order()]) == len(SOURCES)


def test_loading_a_method_and_saving_its_state_do_not_know_each_other():
    for module, used in module_graph().items():
        for one, other in itertools.permutations(["czsl.methods.loader", "czsl.methods.state"]):
            assert not (module.startswith(one) and any(name.startswith(other) for name in used)), module


def test_the_command_line_calls_only_the_public_api():
    allowed = {"czsl", "czsl.errors", "czsl.fields", "czsl.lazy", "czsl.options", "czsl.request", "czsl.spelling"}
    allowed.add("czsl.api.calls")
    for module, used in module_graph().items():
        if module.startswith("czsl.cli"):
            assert {name for name in used if not name.startswith("czsl.cli")} <= allowed, module
    for path in (ROOT / "czsl" / "cli").glob("*.py"):
        assert not re.search(r"\.(record|_[a-z]\w*)\b", path.read_text().replace("self._", "")), path


def test_a_name_means_one_class_and_no_module_hides_a_public_function():
    classes = [
        node.name for path in SOURCES for node in ast.parse(path.read_text()).body if isinstance(node, ast.ClassDef)
    ]
    assert [name for name, count in Counter(classes).items() if count > 1] == []
    assert not {*map(part_of, SOURCES)} & {*czsl.__all__}


@pytest.mark.parametrize(
    ("library", "folders"),
    [("ray", {"execution/ray"}), ("optuna", {"hpo", "storage", "api"}), ("mlflow", {"tracking"}), ("click", {"cli"})],
)
def test_a_large_library_is_known_to_few_folders(library, folders):
    users = [path for path in SOURCES if any(name[0] == library for name in imports(path))]
    assert {str(path.parent.relative_to(ROOT / "czsl")) for path in users} == folders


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
        ("import czsl.api.searching, czsl.api.training, czsl.execution.ray.executor", "ray mlflow"),
        (
            "import czsl.training.model, czsl.training.contract;"
            "import czsl.methods.registry as m, scripts.benchmarks.__main__, tests.builders;"
            "list(map(m.learner_class, m.METHODS))",
            "ray optuna mlflow click rich ruamel h5py pandas sklearn matplotlib platformdirs psutil pyarrow",
        ),
    ],
)
def test_light_parts_load_no_heavy_library(code, absent):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); {code}"
    assert subprocess.run([sys.executable, "-c", blocked], cwd=ROOT).returncode == 0
