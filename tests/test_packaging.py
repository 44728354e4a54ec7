import re
import shutil
import sys

import pytest

from tests.commands import ROOT
from tests.manual import python_example

SLOW_TO_CHECK = ["torch", "ray", "mlflow", "matplotlib", "transformers", "sklearn", "sqlalchemy", "IPython", "rich"]


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_search_runs_from_an_install_outside_the_checkout(work, origin):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    source, target = f"git+{ROOT.as_uri()}", work.folder / "site"
    if origin == "wheel":
        work.finish(work.spawn(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT))
        (source,) = work.folder.glob("dist/*.whl")
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    work.finish(work.spawn(sys.executable, "-m", "pip", "install", *offline, "--target", target, source))
    assert {path.name.split("-")[0] for path in target.iterdir()} == {"czsl", "bin"}

    (target / "czsl" / "search_spaces" / "only-here.yaml").write_text("alpha: {low: 1, high: 200}")
    words = ["search", "--dataset", "demo", "--method", "eszsl", "--space", "only-here", "--trials", 1, "--json"]
    words += ["--in-process", "--no-mlflow"]  # the example below uses Ray and MLflow
    outcome = work.finish(work.spawn(target / "bin" / "czsl", *words, env={"PYTHONPATH": str(target)}))
    assert outcome.json["trials"]["complete"] == 1

    if origin == "wheel":  # both installs hold the same files
        assert_types_are_checked(work, target)
        (work.folder / "example.py").write_text(python_example() + "assert 'site' in czsl.__file__\n")
        script = work.spawn(sys.executable, "example.py", env={"PYTHONPATH": str(target)})
        assert "distinguishable: " in work.finish(script).out


def assert_types_are_checked(work, site):
    """mypy takes a folder on PYTHONPATH for installed packages, so it needs the wheel's `py.typed`."""
    program = shutil.copy(ROOT / "tests" / "typed_calls.py", work.folder)
    unread = ",".join(f"{library}.*" for library in SLOW_TO_CHECK)
    (work.folder / "mypy.ini").write_text(f"[mypy]\n[mypy-{unread}]\nfollow_imports = skip\n")
    said = work.finish(work.spawn(sys.executable, "-m", "mypy", program, env={"PYTHONPATH": str(site)}), code=1).out
    lines = (ROOT / "tests" / "typed_calls.py").read_text().splitlines()
    rejected = {lines[int(number) - 1] for number in re.findall(r"^typed_calls.py:(\d+): error", said, re.M)}
    assert rejected == {line for line in lines if line.endswith("# wrong")}, said


@pytest.mark.parametrize("command", ["search", "export", "launch"])
def test_the_scripts_of_a_checkout_are_the_commands(work, command):
    assert f"czsl {command}" in work.finish(work.spawn(sys.executable, ROOT / "tune" / f"{command}.py", "--help")).out
