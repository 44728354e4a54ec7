import os
import sys

import pytest

from czsl.methods.registry import METHODS
from tests.commands import ROOT
from tests.methods.test_contract import VARIANTS

pytestmark = pytest.mark.slow


def test_every_method_keeps_its_tensors_on_the_device(work):
    lines = [*METHODS, *(line for line in VARIANTS if "bf16" not in line)]  # autocast knows only real devices
    said = work.finish(work.spawn(sys.executable, "-m", "tests.pretend", *lines, cwd=ROOT)).out
    assert said.count(": passed") == len(lines)


def test_on_a_real_gpu(work):
    """In a process of its own, since every other test is kept from the GPUs."""
    gpus = {"CUDA_VISIBLE_DEVICES": os.environ["CZSL_TEST_GPUS"]}
    words = [sys.executable, "-m", "unittest", "tests.methods.on_a_gpu"]
    if "skipped" in work.finish(work.spawn(*words, cwd=ROOT, env=gpus)).err:
        pytest.skip("there is no GPU")
