"""Tests for pytorch_test.py to run. The name of each says what kind of finding it causes, and a comment
marks the line that the finding must name."""

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def fill(target, shift, COUNT: tl.constexpr):
    tl.store(target + shift + tl.arange(0, COUNT), 1.0)


@triton.jit
def double(target, source, COUNT: tl.constexpr):
    places = tl.arange(0, COUNT)
    tl.store(target + places, 2 * tl.load(source + places))


class Pointer:
    """What a kernel keeps of a tensor."""

    dtype = torch.float32

    def __init__(self, tensor):
        self.address = tensor.data_ptr()

    def data_ptr(self):
        return self.address


def test_finds_out_of_bounds__in_the_rounding():
    values = torch.zeros(100, device="cuda")  # in_the_rounding
    fill[(1,)](values, 0, 128)


def test_finds_out_of_bounds__where_the_neighbour_would_be():
    first = torch.zeros(128, device="cuda")  # where_the_neighbour_would_be
    second = torch.zeros(128, device="cuda")
    fill[(1,)](first, 1, 128)
    assert second.sum() == 0


def test_finds_out_of_bounds__in_a_large_temporary():
    fill[(1,)](torch.empty(1 << 20, device="cuda"), (1 << 20) - 127, 128)  # in_a_large_temporary


def test_finds_out_of_bounds():
    values = torch.zeros(4, device="cuda")
    fill[(1,)](values, 1 << 28, 128)
    torch.cuda.synchronize()


def test_clean_after_a_fault():
    values = torch.ones(128, device="cuda")
    double[(1,)](values, values.clone(), 128)
    assert values.sum() == 256


def test_finds_use_after_free__of_a_temporary():
    dangling = Pointer(torch.zeros(128, device="cuda"))  # of_a_temporary
    fill[(1,)](dangling, 0, 128)


def test_finds_unwritten_global__in_reused_memory():
    target = torch.empty(128, device="cuda")
    torch.ones(128, device="cuda")
    source = torch.empty(128, device="cuda")  # in_reused_memory
    source[:100] = 1
    double[(1,)](target, source, 128)


def with_unwritten_tail(dtype=torch.float32):
    values = torch.empty(128, dtype=dtype, device="cuda")
    values[:100] = 1
    return values


def in_place(values):
    values[::2].add_(1)
    return values


OPERATORS = {
    "arithmetic": lambda x: x * 2 + 1,
    "conversion": lambda x: x.half().float(),
    "bounded": torch.relu,
    "joined": lambda x: torch.cat([x[64:], x[:64]]),
    "transposed": lambda x: x.view(8, 16).t().contiguous(),
    "in_place": in_place,
    "product": lambda x: x.view(16, 8) @ x.new_ones(8, 8),
    "random": lambda x: torch.nn.functional.dropout(x, 0.1),
}


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_finds_unwritten_global(name, dtype):
    source = OPERATORS[name](with_unwritten_tail(dtype))
    double[(1,)](torch.empty_like(source), source, 128)


def test_finds_unwritten_global__after_a_sum_of_counts():
    offsets = with_unwritten_tail(torch.int32).cumsum(0).float()  # after_a_sum_of_counts
    double[(1,)](torch.empty_like(offsets), offsets, 128)


def joined_as_fp4(values):
    packed = values.view(torch.float4_e2m1fn_x2)
    return torch.cat([packed[256:], packed[:256]]).view(torch.float32)  # in_a_packed_type


def test_finds_unwritten_global__in_a_packed_type():
    source = joined_as_fp4(with_unwritten_tail())
    double[(1,)](torch.empty_like(source), source, 128)


def test_clean_part_of_a_packed_type():
    source = joined_as_fp4(with_unwritten_tail())
    double[(1,)](torch.empty_like(source), source[64:], 64)


def test_clean_operators_on_unwritten_padding():
    values, target = with_unwritten_tail(), torch.empty(128, device="cuda")
    double[(1,)](target, values * 3, 64)
    assert target[:64].sum() == 384
    double[(1,)](target, torch.where(torch.arange(128, device="cuda") < 100, values.exp().log(), 0), 128)
    assert target.sum() == 200
    order = values.argsort()
    double[(1,)](target, order.float(), 128)
    assert values[order][order < 100].sum() == 100


def test_clean_operator_on_what_only_looks_unwritten():
    looks_unwritten = torch.full(
        [128], torch.empty(1, dtype=torch.int32, device="cuda").item(), dtype=torch.int32
    )
    source = looks_unwritten.cuda() + 1
    double[(1,)](source, source.clone(), 128)
    assert torch.equal(source.cpu(), 2 * (looks_unwritten + 1))


def test_finds_out_of_bounds__past_a_pinned_tensor():
    pinned = torch.zeros(100).pin_memory()  # past_a_pinned_tensor
    fill[(1,)](pinned, 0, 128)
    torch.cuda.synchronize()


def test_finds_use_after_free__of_a_pinned_tensor():
    dangling = Pointer(torch.zeros(128, pin_memory=True))  # of_a_pinned_tensor
    fill[(1,)](dangling, 0, 128)


def test_clean_pinned_tensors():
    pinned = torch.zeros(128, pin_memory=True)
    fill[(1,)](pinned, 0, 128)
    on_device = torch.ones(128).pin_memory().cuda(non_blocking=True)
    torch.cuda.synchronize()
    assert on_device.sum() == pinned.sum() == 128


def capture_copy(source):
    graph, target = torch.cuda.CUDAGraph(), torch.zeros(128, device="cuda")
    with torch.cuda.graph(graph):
        target.copy_(source, non_blocking=True)
    return graph, target


def test_finds_use_after_free__by_a_graphs_copy():
    graph, _ = capture_copy(torch.ones(128, pin_memory=True))  # by_a_graphs_copy
    graph.replay()


def test_clean_copy_in_a_graph():
    source = torch.ones(128, pin_memory=True)
    graph, target = capture_copy(source)
    graph.replay()
    assert target.sum() == 128


def use_on_another_stream(records):
    other, target = torch.cuda.Stream(), torch.empty(128, device="cuda")
    source = torch.ones(128, device="cuda")  # without_record_stream
    other.wait_stream(torch.cuda.current_stream())
    with other:
        double[(1,)](target, source, 128)
    if records:
        source.record_stream(other)
    del source
    torch.zeros(128, device="cuda")
    torch.cuda.synchronize()
    return target


def test_finds_data_race__without_record_stream():
    use_on_another_stream(records=False)


def test_clean_with_record_stream():
    assert use_on_another_stream(records=True).sum() == 256


def capture_doubling(source):
    double[(1,)](torch.empty_like(source), source, 128)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        temporary, target = torch.empty_like(source), torch.empty_like(source)
        double[(1,)](temporary, source, 128)
        double[(1,)](target, temporary, 128)
        del temporary
    return graph, target


def test_clean_graph_with_a_temporary():
    source = torch.ones(128, device="cuda")
    graph, target = capture_doubling(source)
    graph.replay()
    graph.replay()
    assert target.sum() == 512


def test_finds_use_after_free__of_a_graphs_input():
    graph, _ = capture_doubling(torch.ones(128, device="cuda"))  # of_a_graphs_input
    graph.replay()


def test_clean_buffer_from_the_allocator():
    buffer = Pointer(torch.empty(0))
    buffer.address = torch.cuda.caching_allocator_alloc(512)
    fill[(1,)](buffer, 0, 128)
    torch.cuda.caching_allocator_delete(buffer.address)


def test_clean_want_of_memory():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 40, device="cuda")


def test_clean_exception_that_frees_a_tensor():
    with pytest.raises(ZeroDivisionError):
        print(torch.ones(4, device="cuda"), 1 / 0)


def test_finds_host_race__under_a_copy():
    pinned = torch.ones(512).pin_memory()
    pinned.cuda(non_blocking=True)
    pinned.mul_(3)  # under_a_copy
    torch.cuda.synchronize()


def test_clean_after_a_host_race():
    values = torch.ones(128).cuda()
    double[(1,)](values, values.clone(), 128)
    assert values.sum().item() == 256


def test_refused_operator():
    q = torch.ones(1, 1, 8, 8, device="cuda", dtype=torch.half)
    torch.ops.aten._scaled_dot_product_flash_attention(q, q, q, dropout_p=0.5)


def test_finds_use_after_free__by_a_graphs_operator():
    given, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()  # by_a_graphs_operator
    with torch.cuda.graph(graph):
        given + 1
    del given
    graph.replay()


def test_finds_data_race__between_branches_of_a_graph():
    values = torch.ones(4, device="cuda")  # between_branches_of_a_graph
    graph, other = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        other.wait_stream(torch.cuda.current_stream())
        with other:
            values += 1
        values *= 2
        torch.cuda.current_stream().wait_stream(other)
    graph.replay()


def test_clean_profile():
    with torch.profiler.profile():
        assert torch.ones(4, device="cuda").sum() == 4
