"""The shortcuts in a step give the gradients of the plain formulas."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.quick_kernels import QuickKernels
from mlgym_openset.autoencoder import Autoencoder


@pytest.fixture(params=[True, False], ids=["other libraries", "torch"])
def backend(request, monkeypatch):
    chosen = request.param and torch.backends.mkldnn.is_available()
    monkeypatch.setattr("mlgym.backends.torch.kernels.products.mkl_is_slow", lambda: chosen)
    monkeypatch.setattr("mlgym.backends.torch.kernels.products.HAS_AVX512", chosen)


@pytest.mark.parametrize("bias", [True, False])
def test_a_large_layer_to_the_second_derivative(backend, bias):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Linear(300, 200, bias), nn.Tanh(), nn.Linear(200, 300, bias), nn.ReLU(inplace=True))
    x = torch.randn(300, 64).T.requires_grad_()

    def quick(x):
        with QuickKernels(torch.tensor(0)):
            return plain(x)

    def derivatives(network):
        output = network(x)
        (slope,) = torch.autograd.grad(output.square().sum(), x, create_graph=True)
        return output, slope, torch.autograd.grad(output.mean() + slope.square().mean(), [x, *plain.parameters()])

    torch.testing.assert_close(derivatives(quick), derivatives(plain), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("shared", [True, False])
def test_a_stacked_layer(backend, shared):
    torch.manual_seed(0)
    weights, biases = torch.randn(5, 3, 7, requires_grad=True), torch.randn(5, 3, requires_grad=True)
    x, layer = torch.randn((4, 7) if shared else (4, 5, 7), requires_grad=True), nn.Linear(7, 3)

    def derivatives(kernels):
        def one(weight, bias, x):
            with kernels:
                return torch.func.functional_call(layer, {"weight": weight, "bias": bias}, x)

        output = torch.vmap(one, in_dims=(0, 0, None if shared else 1))(weights, biases, x)
        return output, torch.autograd.grad(output.sin().sum(), [weights, biases, x])

    expected = derivatives(nullcontext())
    torch.testing.assert_close(derivatives(QuickKernels(torch.tensor(0))), expected)


def test_the_reconstruction_error():
    autoencoder, x = Autoencoder(6, [4]).double(), torch.randn(5, 6, dtype=torch.float64, requires_grad=True)
    errors = [(autoencoder(x) - x).square().mean(1), autoencoder.error(x), autoencoder.eval().error(x)]
    plain, *others = [
        (error, torch.autograd.grad(error.sin().sum(), [x, *autoencoder.parameters()])) for error in errors
    ]
    torch.testing.assert_close(others, [plain, plain])


@pytest.mark.parametrize("reentrant", [True, False])
def test_dropout_under_gradient_checkpointing_uses_one_mask_both_ways(reentrant):
    x = torch.ones(500, requires_grad=True)
    with KeyedDraws(torch.tensor(1, dtype=torch.int32)):
        output = checkpoint(nn.Dropout(0.5), x, use_reentrant=reentrant)
    output.sum().backward()
    assert torch.equal(x.grad, output.detach())
    assert 0 < output.count_nonzero() < 500
