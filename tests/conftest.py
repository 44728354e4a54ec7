import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from czsl.data import demo
from czsl.execution.ray.start import driver_environment
from czsl.execution.resources import Resources
from czsl.tracking.sync import QUIET
from tests.commands import Workspace, wait_for

# No result may depend on whether the machine has a GPU. These numbers name none, and Ray takes them for logical GPUs.
os.environ.setdefault("CZSL_TEST_GPUS", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
os.environ["CUDA_VISIBLE_DEVICES"] = "96,97,98,99"
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # a thread that spins would slow the tests that run beside it
os.environ["HF_HUB_OFFLINE"] = "1"  # which is read on import
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of processes compiles czsl anew

gc.set_threshold(50_000)  # a process that has loaded every library would spend much of its time in the collector

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out the tests that are marked slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """For parallel runs: one worker makes each thing that tests share, and the slow tests start first."""
    for item in items:
        for shared in {"searched", "shared_ray"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.xdist_group(shared))
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: not item.get_closest_marker("slow"))
    if config.getoption("fast"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(autouse=True, scope="session")
def isolated(tmp_path_factory):
    """No test reaches the user's data, cache, MLflow server or Ray cluster, or the official archive."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CZSL_DATA", "MLFLOW_TRACKING_URI", "RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            patch.delenv(name, raising=False)
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CZSL_DATA_URL", str(tmp_path_factory.mktemp("no-archive") / "xlsa17.zip"))
        for name, value in QUIET.items():
            patch.setenv(name, value)
        patch.setenv("OMP_NUM_THREADS", "1")
        import torch

        torch.set_num_threads(1)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CZSL_TEST_DATA"):
        pytest.skip("CZSL_TEST_DATA does not name the real data")
    return Path(os.environ["CZSL_TEST_DATA"]).resolve()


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


@pytest.fixture(scope="session")
def shared_ray():
    """A Ray with one CPU and one logical GPU, started as czsl starts its own. Gives its address and variables."""
    start = """
import os, sys, ray
ray_cluster = ray.init(num_cpus=1, num_gpus=1, include_dashboard=False, _temp_dir=os.getcwd(), log_to_driver=False)
print(ray_cluster["address"], flush=True)
sys.stdin.read()
"""
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch,
        Workspace(Path(scratch)) as home,
    ):
        variables = {name: x for name, x in driver_environment(Resources(), home.folder).items() if name != "PATH"}
        head = home.spawn(sys.executable, "-c", start, env=variables, stdin=-1)
        wait_for(lambda: head.logs[0].read_text() or head.poll(), "Ray")
        assert head.poll() is None, head.logs[1].read_text()
        joining = {name: x for name, x in variables.items() if name.startswith("RAY_")}
        yield head.logs[0].read_text().strip(), joining


@pytest.fixture
def address(shared_ray, monkeypatch):
    """That of the shared Ray, for a test that needs workers, but is not about how czsl starts and ends its own Ray."""
    address, variables = shared_ray
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return address


@pytest.fixture
def on_ray(address, work):
    """The flags that run the scripted method there. Its workers start in another folder than the test's."""
    return ["--address", address, "--device", "cpu", "--set", f"control={work.control}"]


@pytest.fixture
def page():
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(viewport={"width": 1500, "height": 900})
        page.route(lambda url: not url.startswith(("file:", "data:", "http://127.0.0.1")), lambda route: route.abort())
        yield page
