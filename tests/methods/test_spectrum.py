"""The precision in which a scatter matrix is decomposed."""

import torch
from torch.overrides import TorchFunctionMode

from czsl.methods.parts.statistics import spectrum


class FailsInFloat32(TorchFunctionMode):
    """Makes `eigh` fail as it can on a matrix of low rank, and notes the precision of each call."""

    def __init__(self):
        super().__init__()
        self.precisions = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.linalg.eigh:
            self.precisions.append(args[0].dtype)
            if args[0].dtype == torch.float32:
                raise torch.linalg.LinAlgError("The algorithm failed to converge")
        return function(*args, **(kwargs or {}))


def scatter_of_low_rank():
    rows = torch.randn(5, 40, generator=torch.Generator().manual_seed(0))
    return rows.T @ rows


def test_a_matrix_on_another_device_than_the_cpu_is_decomposed_only_in_float64():
    with FailsInFloat32() as watcher:
        values, vectors = spectrum(scatter_of_low_rank().to("meta"))
    assert watcher.precisions == [torch.float64]
    assert values.dtype == vectors.dtype == torch.float32
    assert values.device.type == vectors.device.type == "meta"


def test_the_cpu_turns_to_float64_if_float32_fails():
    scatter = scatter_of_low_rank()
    with FailsInFloat32():
        values, vectors = spectrum(scatter)
    torch.testing.assert_close(vectors * values @ vectors.T, scatter)


def test_the_cpu_otherwise_keeps_the_float32_result_that_stored_scores_rest_on():
    scatter = scatter_of_low_rank()
    _, vectors = spectrum(scatter)
    assert torch.equal(vectors, torch.linalg.eigh(scatter).eigenvectors)
