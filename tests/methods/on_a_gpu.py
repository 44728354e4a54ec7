"""On a machine with only torch, NumPy and SciPy: python -m unittest tests.methods.on_a_gpu"""

import unittest

import torch

from czsl.data import demo
from czsl.methods.registry import METHODS
from tests.builders import new_run


@unittest.skipUnless(torch.cuda.is_available(), "there is no GPU")
class OnAGpu(unittest.TestCase):
    def test_every_method_learns(self):
        for method in METHODS:
            with self.subTest(method):
                run = new_run(demo.generate(), method, device="cuda", seen_offset="auto")
                assert run.finish().summary()["mHA"] > 2 * 100 / len(run.stream.attributes)

    def test_a_step_never_waits_for_the_device(self):
        run = new_run(demo.generate(), device="cuda")
        run.step()
        step, task = run.learner.stepper(run.task(0)), run.task(0)
        before = run.learner.generator[0].weight.clone()
        torch.cuda.set_sync_debug_mode("error")
        self.addCleanup(torch.cuda.set_sync_debug_mode, "default")
        step(task.features[::5], task.labels[::5])
        torch.cuda.set_sync_debug_mode("default")
        assert not torch.equal(before, run.learner.generator[0].weight)

    def test_a_graph_matches_the_plain_path(self):
        for hallucination in ("interpolation", "dictionary"):
            runs = [
                new_run(demo.generate(), device="cuda", cuda_graph=graph, hallucination=hallucination)
                for graph in (False, True)
            ]
            for run in runs:
                run.step()
            torch.testing.assert_close(*(run.learner.discriminator.state_dict() for run in runs), rtol=1e-3, atol=1e-4)
