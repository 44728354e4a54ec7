"""With logical GPUs, and with a stand-in for nvidia-smi."""

import pickle
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import czsl
from czsl import upgrade
from czsl.execution import gpus as gpus_module
from czsl.execution.gpus import CONTEXT_BYTES, Gpu, Gpus, allocator_fraction
from czsl.execution.ray.executor import OnRay
from czsl.execution.resources import Resources
from czsl.storage.runs import Store
from czsl.training.failure import Failure
from tests.commands import ROOT, SCRIPTED, free_port

CUDA_13 = Gpus((), "2.13.0+cu130", "13.0", False, ("sm_75", "sm_80", "sm_90", "sm_100", "sm_120"))
CUDA_12 = Gpus((), "2.13.0+cu126", "12.6", True, ("sm_50", "sm_70", "sm_80", "sm_86", "sm_90"))


@pytest.fixture
def old_gpu(work, monkeypatch):
    (work.control / "nvidia-smi").write_text(
        "#!/bin/sh\necho '96, GPU-1a, Tesla V100-SXM2-16GB, 535.183.01, 7.0, 0, 16384, Default'\n"
    )
    (work.control / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(work.control), prepend=":")


def test_a_gpu_that_torch_cannot_use_is_refused_with_the_fix(work, old_gpu):
    for flags in ([], ["--gpus", 1], ["--in-process", "--device", "cuda"]):
        said = work.call("search", *SCRIPTED, *flags, code=2).err
        assert all(words in said for words in ("Tesla V100", "pip install torch==", "+cu126", "--device cpu"))
    assert not (work.folder / "runs").exists()
    assert "V100" in work.call("doctor", "--json", code=1).json["problems"][0]
    assert work.call("doctor", "--device", "cpu", "--json").json["passed"]
    assert "V100" in work.call("train", "--dataset", "demo", "--method", "gp-lda").err
    assert "V100" not in work.call("search", *SCRIPTED, "--in-process", "--device", "cpu", "--trials", 1).err


def test_a_logical_gpu_is_refused_where_a_real_one_is_asked_for(work):
    assert "no NVIDIA GPU" in work.call("search", *SCRIPTED, "--gpus", 1, "--device", "cuda", code=2).err


@pytest.mark.parametrize(
    ("gpu", "fix"),
    [
        (Gpu("A100", 535, 8.0), "torch==2.13.0+cu126"),
        (Gpu("V100", 580, 7.0), "torch==2.13.0+cu126"),
        (Gpu("T4", 470, 7.5), "Update the NVIDIA driver"),
        (Gpu("B200", 570, 10.0), "Update the NVIDIA driver"),
        (Gpu("H100", 580, 9.0), "LD_LIBRARY_PATH"),
    ],
)
def test_the_fix_fits_the_driver_and_the_gpu(gpu, fix):
    assert fix in replace(CUDA_13, listed=(gpu,)).error("Here")
    assert replace(CUDA_13, listed=(gpu,), available=True).usable == (gpu.name != "V100")


@pytest.mark.parametrize("listed", [(Gpu("A100", 535, 8.0),), (Gpu("B200", 580, 10.0),), ()])
def test_the_advice_names_the_tested_torch_whichever_torch_is_installed(listed):
    constraints = (ROOT / "scripts" / "constraints.txt").read_text().splitlines()
    (tested,) = [line for line in constraints if line.startswith("torch==")]
    assert f"pip install {tested}+cu" in Gpus(listed, "2.16.0+cpu", None, False).error("Here")


def test_a_build_runs_only_on_the_generations_that_it_was_built_for():
    blackwell = replace(CUDA_12, listed=(Gpu("B200", 580, 10.0),))
    assert not blackwell.usable
    assert "+cu130" in blackwell.error("Here")
    assert replace(blackwell, built_for=("sm_90", "compute_90")).usable
    assert replace(CUDA_12, listed=(Gpu("L4", 580, 8.9),)).usable


@pytest.fixture
def chosen(work, monkeypatch):
    """The resources and the GPUs that a search takes, with a torch that claims CUDA."""

    def chosen(*lines, **asked):
        said = "\n".join(f"{96 + n}, GPU-{n}, {line}" for n, line in enumerate(lines))
        (work.control / "nvidia-smi").write_text(f"#!/bin/sh\necho '{said}'\n")
        (work.control / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(work.control), prepend=":")
        monkeypatch.setattr(Gpus, "here", lambda: replace(CUDA_13, listed=gpus_module._listed(), available=True))
        executor = OnRay(Resources(**asked), Store(work.folder / "runs"), [])
        return (
            executor.resources.gpus,
            executor.resources.gpus_per_trial,
            executor._visible_gpus.get("CUDA_VISIBLE_DEVICES"),
        )

    return chosen


def test_old_full_and_forbidden_gpus_are_left_alone(chosen):
    free, full = "A100, 580.1, 8.0, 4, 40960, Default", "A100, 580.1, 8.0, 39000, 40960, Default"
    assert chosen("GT 710, 580.1, 3.5, 0, 2048, Default", free) == (1, 0.25, "GPU-1")
    assert chosen(free, full, free.replace("Default", "Prohibited"), free) == (2, 0.25, "GPU-0,GPU-3")
    assert chosen(free.replace("Default", "Exclusive_Process")) == (1, 1, None)
    assert chosen(free.replace("4, 40960", "[N/A], [N/A]")) == chosen(full, device="cuda") == (1, 0.25, None)
    with pytest.raises(czsl.InputError, match="someone else is using"):
        chosen(full)


@pytest.mark.parametrize("words", ["CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling"])
def test_every_way_of_running_out_of_gpu_memory_gets_the_retry(words):
    assert all(Failure.of(kind(words)).lacks_gpu_memory for kind in (RuntimeError, torch.AcceleratorError))


def test_a_methods_own_words_do_not_decide_how_the_executor_reacts():
    assert not Failure.of(czsl.CzslError("Out of GPU memory slots in my own buffer")).lacks_gpu_memory


def test_a_failure_keeps_its_kind_on_the_way_from_a_worker():
    assert pickle.loads(pickle.dumps(Failure.of(torch.OutOfMemoryError()))).lacks_gpu_memory


@pytest.mark.parametrize(
    ("message", "blame"),
    [
        ("Its worker died 4 times.", "machine"),
        ("Out of GPU memory, with the whole GPU.", "machine"),
        ("NameError: name 'x' is not defined", "method"),
        ("ValueError: too wide", "configuration"),
    ],
)
def test_a_failure_of_format_1_gets_its_blame_from_its_message(message, blame):
    assert upgrade.blame({"error": message}) == blame


@given(st.integers(2, 8), st.sampled_from([16, 24, 40, 80]))
def test_shares_and_their_contexts_fit_on_a_gpu(sharers, gib):
    assert sharers * (allocator_fraction(1 / sharers, gib * 2**30) * gib * 2**30 + CONTEXT_BYTES) <= gib * 2**30 + 1


def test_runs_are_spread_so_that_the_fullest_gpu_holds_the_fewest():
    resources, node = Resources(gpus_per_trial=0.25), {"CPU": 32, "GPU": 4}
    assert [resources.spread([node], runs) for runs in (1, 4, 5, 8, 9, 100)] == [1, 1, 0.5, 0.5, 1 / 3, 0.25]
    assert resources.spread([{"CPU": 4, "GPU": 4}], 100) == 1
    assert resources.spread([{"CPU": 1, "GPU": 4}, {"CPU": 8, "GPU": 1}], 5) == 0.25


@pytest.mark.slow
def test_four_trials_take_four_gpus(work):
    work.hold_after(0)
    driver = work.start("search", *SCRIPTED, "--trials", 4, "--cpus", 5, "--gpus", 4)
    work.held(4)
    work.release()
    said = work.finish(driver).err
    assert len(set((work.control / "gpus").read_text().split())) == 4
    assert "logical" in said
    assert "Device: cpu" in said
    assert {trial.result["device"] for trial in work.trials()} == {"cpu"}


def test_a_config_from_another_device_is_replayed_with_a_warning(work):
    run = czsl.train("demo", "gp-lda", out=work.folder / "runs")
    run.export(path := work.folder / "config.yaml")
    assert "was scored on" not in work.call("train", "--config", path).err
    path.write_text(path.read_text().replace("device: cpu", "device: cuda"))
    assert "was scored on cuda" in work.call("train", "--config", path).err


def test_the_doctor_names_what_is_wrong_and_creates_nothing(work, monkeypatch):
    (machine,) = work.call("doctor", "--json").json["machines"]
    assert machine["device"] == "cpu"
    assert machine["cards"]["torch"] == torch.__version__
    assert machine["step"] is None
    assert not (work.folder / "runs").exists()
    assert "no NVIDIA GPU" in work.call("doctor", "--device", "cuda", code=1).out
    for uri, problem in ((f"http://me:hunter2@127.0.0.1:{free_port()}", "does not answer"), ("/mlruns", "folder")):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        said = work.call("doctor", code=1).out
        assert problem in said
        assert "hunter2" not in said
