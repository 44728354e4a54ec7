import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from czsl.data import demo
from czsl.tracking.sync import QUIET
from tests.commands import Workspace

# No result may depend on whether the machine has a GPU. These numbers name none, and Ray takes them for logical GPUs.
os.environ.setdefault("CZSL_TEST_GPUS", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
os.environ["CUDA_VISIBLE_DEVICES"] = "96,97,98,99"
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # a thread that spins would slow the tests that run beside it
# Ray gives its workers a low priority. The other tests would starve them, while Ray's other processes keep polling.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (Ray spells it so)
os.environ["HF_HUB_OFFLINE"] = "1"  # which is read on import
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of processes compiles czsl anew

# At Python's default threshold, the garbage collector takes an eighth of the time that a process needs to load the
# libraries. `quick_processes` sets the same threshold in the processes that the tests start.
GC_THRESHOLD = 500_000
gc.set_threshold(GC_THRESHOLD)

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out the tests that are marked slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """For parallel runs: one worker makes the shared search, and the slow tests start first."""
    for item in items:
        if "searched" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("searched"))
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: not item.get_closest_marker("slow"))
    if config.getoption("fast"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(autouse=True, scope="session")
def isolated(tmp_path_factory):
    """No test reaches the user's data, cache, MLflow server or Ray cluster, or the official archive."""
    with pytest.MonkeyPatch.context() as patch:
        for name in (
            "CZSL_DATA",
            "MLFLOW_TRACKING_URI",
            "MLFLOW_REGISTRY_URI",
            "RAY_ADDRESS",
            "RAY_API_SERVER_ADDRESS",
        ):
            patch.delenv(name, raising=False)
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")))
        # Parallel workers share one cache, since MLflow's empty database and the list of fonts take seconds to make.
        own = tmp_path_factory.getbasetemp()
        patch.setenv("XDG_CACHE_HOME", str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"))
        patch.setenv("CZSL_DATA_URL", str(tmp_path_factory.mktemp("no-archive") / "xlsa17.zip"))
        for name, value in QUIET.items():
            patch.setenv(name, value)
        patch.setenv("OMP_NUM_THREADS", "1")
        import torch

        torch.set_num_threads(1)
        yield


@pytest.fixture(autouse=True, scope="session")
def quick_processes(tmp_path_factory):
    """Python runs `sitecustomize` as it starts, so the threshold also reaches the processes of Ray and MLflow."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(f"import gc\ngc.set_threshold({GC_THRESHOLD})\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep if os.environ.get("PYTHONPATH") else None)
        yield


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """Only a power cut shows whether a file was flushed. The processes that the tests start still flush their files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # like fsync, fstat refuses a closed file
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CZSL_TEST_DATA"):
        pytest.skip("CZSL_TEST_DATA does not name the real data")
    return Path(os.environ["CZSL_TEST_DATA"]).resolve()


@pytest.fixture
def case(work, real_data):
    """Returns a function that copies a named set of users' files into the workspace."""
    cases = real_data.parent / "cases"
    if not cases.is_dir():
        pytest.skip("there is no folder `cases` beside CZSL_TEST_DATA")
    return lambda name: shutil.copytree(cases / name, work.folder, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def dataset():
    return demo.generate()


@pytest.fixture
def work(tmp_path, request):
    with Workspace(tmp_path, bool(request.node.get_closest_marker("mlflow"))) as workspace:
        yield workspace


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    """One real, confirmed search of ICGZSL on two halves of a logical GPU. Tests read it, or change a copy."""
    with Workspace(tmp_path_factory.mktemp("searched"), with_mlflow=True) as workspace:
        flags = "--dataset demo --tasks 3 --classes 18 --set epochs=2 --set hidden=32 --trials 9"
        workspace.flags = flags.split()
        more = ["--confirm", "--top", 2, "--seeds", 2, "--test-seeds", 3, "--gpus", 1, "--gpus-per-trial", 0.5]
        workspace.outcome = workspace.run("search", *workspace.flags, *more, "--json")
        yield workspace


@pytest.fixture
def copied(searched, work):
    shutil.copytree(searched.folder / "runs", work.folder / "runs")
    return work


@pytest.fixture
def page():
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(viewport={"width": 1500, "height": 900})
        page.route(lambda url: not url.startswith(("file:", "data:", "http://127.0.0.1")), lambda route: route.abort())
        yield page
