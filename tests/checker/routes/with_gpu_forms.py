"""Operators that a GPU has in more forms than the CPU. These pass on a GPU and under the checker alike."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

FP8 = torch.float8_e4m3fn


def random(*shape, dtype=torch.half):
    return torch.randn(*shape, device="cuda").to(dtype)


def exact(tensor):
    return tensor.detach().cpu().double().requires_grad_(tensor.requires_grad)


def assert_near(results, references, tolerance=2e-2):
    assert_close(results, references, atol=tolerance, rtol=tolerance, check_device=False, check_dtype=False)


def assert_gradients(result, inputs, reference, exact_inputs):
    weights = torch.randn_like(result)
    gradients = torch.autograd.grad(result, inputs, weights)
    assert [each.dtype for each in gradients] == [each.dtype for each in inputs]
    assert_near(
        (result, gradients), (reference, torch.autograd.grad(reference, exact_inputs, exact(weights)))
    )


@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_each_kernel_of_attention(backend):
    shared_heads = 4 if backend == "EFFICIENT_ATTENTION" else 2
    inputs = [random(2, heads, 24, 64).requires_grad_() for heads in (4, shared_heads, shared_heads)]
    options = {"is_causal": True, "enable_gqa": shared_heads != 4}
    with sdpa_kernel(getattr(SDPBackend, backend)):
        result = F.scaled_dot_product_attention(*inputs, **options)
    twins = [exact(each) for each in inputs]
    assert_gradients(result, inputs, F.scaled_dot_product_attention(*twins, **options), twins)


@pytest.mark.parametrize("function", [torch.softmax, torch.log_softmax])
def test_softmax_from_half_to_float(function):
    x = random(4, 32).requires_grad_()
    result, twin = function(x, -1, dtype=torch.float32), exact(x)
    assert result.dtype == torch.float32
    assert_gradients(result, [x], function(twin, -1), [twin])


@pytest.mark.parametrize("function", [F.layer_norm, F.rms_norm])
def test_norms_of_halves(function):
    inputs = [random(4, 32).requires_grad_(), random(32).requires_grad_()]
    twins = [exact(each) for each in inputs]
    assert_gradients(function(inputs[0], [32], inputs[1]), inputs, function(twins[0], [32], twins[1]), twins)
    assert torch.native_layer_norm(inputs[0], [32], None, None, 1e-5)[1].dtype == torch.float32


def test_products_with_a_wider_result():
    a, added = random(16, 32), random(16, 16, dtype=torch.float32)
    result = torch.addmm(added, a, a.t(), out_dtype=torch.float32, alpha=2)
    assert result.dtype == torch.float32
    assert_near(result, exact(added) + 2 * exact(a) @ exact(a).t(), 1e-4)


@pytest.mark.parametrize("shape", [(), (16, 1)])
def test_scaled_products(shape):
    a, scales = random(16, 32, dtype=FP8), torch.rand(shape, device="cuda")
    result = torch._scaled_mm(a, a.t(), scales, scales.t(), out_dtype=torch.bfloat16)
    assert result.dtype == torch.bfloat16
    assert_near(result, (exact(a) * exact(scales)) @ (exact(a) * exact(scales)).t())


def test_a_histogram_of_integers():
    counts = torch.histc(torch.tensor([0, 3, 3], device="cuda", dtype=torch.int32), 4, 0, 3)
    assert (counts.dtype, counts.tolist()) == (torch.int32, [1, 0, 0, 2])


def test_fp8_can_be_moved():
    x, rows = random(8, 8, dtype=FP8), torch.tensor([1, 2], device="cuda")
    expected = exact(x)
    x[rows], expected[1:3] = x[rows + 2], expected[3:5]
    assert_near(exact(torch.cat([x, x])), torch.cat([expected, expected]), 0)


def test_tensors_on_the_host_are_rejected_unless_they_are_numbers_or_indices():
    x = torch.ones(4, device="cuda")
    assert (x + torch.tensor(2))[torch.tensor([0])].item() == 3
    for mixed in (torch.add, lambda *both: torch.cat(both)):
        with pytest.raises(RuntimeError, match="same device"):
            mixed(x, torch.ones(4))


def test_a_default_device_and_a_sleep():
    with torch.device("cuda"):
        torch.cuda._sleep(1000)
        assert torch.arange(4).sum().item() == 6
