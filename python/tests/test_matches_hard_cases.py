"""References on which an estimate could pass a wrong kernel, or fail a right one."""

import pytest
import torch
import torch.nn.functional as F

import ulpfuzz
from ulpfuzz._noise.spread import Spread

torch.set_num_threads(1)
LOWEST = torch.finfo(torch.float32).min


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def separates(right, wrong, reference, *inputs):
    ulpfuzz.assert_matches(right, reference, *inputs)
    for each in wrong:
        with pytest.raises(AssertionError, match="does not match"):
            ulpfuzz.assert_matches(each, reference, *inputs)


def scaled(function, *factors):
    return [lambda *x, by=factor: function(*x) * by for factor in factors]


@pytest.mark.parametrize("mask", [LOWEST, -1e9, -1e4])
def test_an_output_that_is_mostly_masks_is_judged_by_its_other_elements(mask):
    def reference(scores, bias, by=1):
        return scores / 8 * by + bias

    bias = torch.zeros(100).masked_fill(torch.arange(100) > 20, mask)
    wrong = [lambda *x, by=factor: reference(*x, by) for factor in (0, 1.01, 2)]
    separates(reference, wrong, reference, torch.randn(30, 100), bias)


@pytest.mark.parametrize("mask", [-torch.inf, LOWEST / 4])
def test_a_mask_that_is_scaled_for_each_row_excuses_nothing(mask):
    def reference(x, temperature):
        return (x / temperature).softmax(-1)

    x = torch.randn(8, 100).masked_fill(torch.arange(100) > 90, mask)
    separates(reference, scaled(reference, 0, 2, torch.nan), reference, x, torch.rand(8, 1) + 0.5)


def test_rows_that_are_all_padding_leave_the_gradients_of_attention_judged():
    def reference(q, k, v, mask):
        return (q @ k.mT / 4 + mask).softmax(-1) @ v

    hidden = torch.ones(32, 32).triu(1).bool() | (torch.arange(32) < 4)
    inputs = [torch.randn(2, 2, 32, 16, requires_grad=True) for _ in "qkv"]
    wrong = [
        lambda q, k, v, m: reference(q, k.detach(), v, m),
        lambda q, k, v, m: reference(q, k, v.detach(), m),
    ]
    separates(reference, wrong, reference, *inputs, hidden * LOWEST)


def test_a_product_that_no_narrow_input_reaches_keeps_its_precision():
    def turned(x, positions, frequencies):
        return (x * (positions[:, None].float() @ frequencies[None]).cos()).to(x.dtype)

    inputs = torch.randn(64, 32).bfloat16(), torch.arange(4000, 4064), 1e4 ** -torch.linspace(0, 1, 32)
    separates(turned, [lambda x, positions, f: turned(x, positions + 1, f)], turned, *inputs)


def test_running_statistics_are_results():
    def norm(momentum):
        return lambda x, mean, variance: F.batch_norm(x, mean, variance, training=True, momentum=momentum)

    x = torch.randn(32, 16) + 3
    separates(norm(0.1), [norm(0.0), norm(0.9)], norm(0.1), x, torch.zeros(16), torch.ones(16))
    right, wrong, reference = (torch.nn.BatchNorm1d(16, momentum=each) for each in (0.1, 0.9, 0.1))
    separates(right, [wrong], reference, x)
    separates(reference, [], reference, x)
    assert not right.running_mean.any()


def test_a_small_update_is_judged_against_its_own_size():
    def step(rate):
        return lambda param, gradient: param.sub_(gradient, alpha=rate)

    def in_f64(param, gradient):
        return param.copy_(param.double() - 3e-5 * gradient.double())

    separates(in_f64, map(step, (0, -3e-5, 6e-5)), step(3e-5), torch.randn(4096), torch.randn(4096))


def test_any_of_equal_elements_may_be_chosen_but_no_other_and_none_twice():
    def last_largest(x):
        return x.shape[1] - 1 - x.flip(1).argmax(1)

    def top(x, count=20):
        return x.topk(count).indices.int()

    x = torch.rand(64, 1024).bfloat16()
    assert (last_largest(x) != x.argmax(1)).any()
    separates(last_largest, [lambda x: x.argmin(1), lambda x: x.argmax(1) * 0 - 1], lambda x: x.argmax(1), x)
    wrong = [lambda x: top(x)[:, [0, *range(19)]], lambda x: top(x, 100)[:, [*range(19), 99]]]
    separates(lambda x: x.shape[1] - 1 - top(x.flip(1)), wrong, top, x)


def test_only_an_unstable_sort_may_reorder_equal_keys():
    def reversing(x):
        return len(x) - 1 - x.flip(0).argsort(stable=True)

    x = torch.randint(10, (300,))
    separates(reversing, [], lambda x: x.sort().indices, x)
    separates(lambda x: x.argsort(stable=True), [reversing], lambda x: x.sort(stable=True).indices, x)


def test_a_large_integer_is_compared_exactly():
    def counted(x):
        return (x > 0).sum(1) + 1_000_000

    separates(counted, [lambda x: counted(x) + 1], counted, torch.randn(9, 100))


def test_a_quantiser_may_differ_only_near_a_tie():
    def codes(x, to_whole=torch.round):
        return to_whole(x / (x.abs().amax(1, keepdim=True) / 127)).to(torch.int8)

    def by_reciprocal(x):
        return (x * (127 / x.abs().amax(1, keepdim=True))).round().to(torch.int8)

    x = torch.randn(300, 128).bfloat16().float()
    assert (by_reciprocal(x) != codes(x)).any()
    separates(by_reciprocal, [lambda x: codes(x, torch.trunc), *scaled(codes, 0, 2)], codes, x)


def test_one_nan_excuses_no_other_element_of_an_elementwise_op():
    x = torch.randn(64, 64)
    x[0, 0] = torch.nan
    separates(torch.exp, scaled(torch.exp, torch.nan), torch.exp, x)


def test_logits_that_round_to_a_tie_share_their_gradient():
    def reference(x, weight):
        return F.cross_entropy((x @ weight.T).float(), torch.zeros(len(x), dtype=torch.long))

    x, weight = (8e4 + 5e3 * torch.randn(4, 80)).bfloat16(), (17 + 0.5 * torch.randn(300, 80)).bfloat16()
    weight[0] = 1  # so that the loss is stable
    separates(reference, scaled(reference, 0, 2), reference, x, weight.requires_grad_())


def test_the_usual_slope_of_a_tanh_gelu_is_only_a_hazard():
    def kernel(x, gradient):
        tanh = (0.7978845608 * (x + 0.044715 * x**3)).tanh()
        return gradient * ((1 + tanh) / 2 + x / 2 * (1 - tanh * tanh) * 0.7978845608 * (1 + 0.134145 * x * x))

    def reference(x, gradient):
        return torch.ops.aten.gelu_backward(gradient, x, approximate="tanh")

    gradient = torch.randn(300, 300) * 2 ** (30 * torch.rand(300, 300))
    separates(kernel, scaled(kernel, 0, 1.01, 2), reference, 3 * torch.randn(300, 300), gradient)


def test_the_gradient_of_a_certain_class_may_cancel_in_f32():
    def kernel(gradient, logarithms):
        wide = gradient.float()
        return (wide - logarithms.float().exp() * wide.sum(1, keepdim=True)).bfloat16()

    def reference(gradient, logarithms):
        return torch.ops.aten._log_softmax_backward_data(gradient, logarithms, 1, torch.bfloat16)

    gradient, logarithms = torch.randn(100, 8), torch.full((100, 8), -200.0)
    gradient[:, 0], logarithms[:, 0] = 2.0**22, 0
    separates(kernel, scaled(kernel, 0, 2), reference, gradient.bfloat16(), logarithms.bfloat16())


def test_a_group_is_judged_by_its_finite_elements_alone_as_in_the_core():
    truth = torch.ones(64, dtype=torch.float64).masked_fill(torch.arange(64) >= 12, -torch.inf)
    spread = Spread(truth, torch.float16, 10, None)
    typical = spread.typical(())
    counts = [spread.count_suspects(typical * share, (), with_hazards=True) for share in (0.5, 1.5)]
    assert counts == [0, 1]


def connectionist_loss(x):
    return F.ctc_loss(x.log_softmax(2), torch.ones(3, 4, dtype=torch.long), [20] * 3, [4] * 3)


@pytest.mark.parametrize(
    ("reference", "shape"),
    [
        (lambda x: F.binary_cross_entropy(x.sigmoid(), (x.flip(0) > 0).float()), (40, 40)),
        (connectionist_loss, (20, 3, 6)),
        (lambda x: F.interpolate(x, size=74), (1, 4, 48)),
        (lambda x: F.interpolate(x, size=(74, 96)), (1, 2, 48, 48)),
        (lambda x: torch.cdist(x, x), (32, 48)),
        (lambda x: F.rrelu(x, training=False), (40, 40)),
    ],
)
def test_pytorchs_own_op_passes(reference, shape):
    separates(reference, scaled(reference, 0, 1.01, 2), reference, torch.randn(shape))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_gradient_that_ties_move_about_keeps_its_total(dtype):
    def largest(x, by=1):
        x = x.view_as(x)
        x.register_hook(lambda gradient: gradient * by)
        return x.amax(-1)

    x = torch.rand(32, 4096, dtype=dtype, requires_grad=True)
    wrong = [lambda x, by=factor: largest(x, by) for factor in (0, 2)]
    separates(lambda x: x.max(-1).values, wrong, lambda x: x.amax(-1), x)


def test_a_row_that_is_all_masked_may_not_be_nan_if_the_reference_defines_it():
    def naive(q, k, v, mask):
        return (q @ k.mT / 4 + mask).softmax(-1) @ v

    def guarded(q, k, v, mask):
        return naive(q, k, v, mask).nan_to_num()

    mask = torch.zeros(20, 20).masked_fill(torch.arange(20)[:, None] > 15, -torch.inf)
    separates(guarded, [naive], F.scaled_dot_product_attention, *torch.randn(3, 2, 20, 16), mask)


def test_garbage_that_is_summed_and_then_masked_excuses_no_nan():
    def reference(q, k, used):
        return (q @ k.T).masked_fill(~used, -torch.inf).softmax(-1)

    def adds_the_mask(q, k, used):
        return (q @ k.T + torch.where(used, 0, -torch.inf)).softmax(-1)

    used = torch.arange(30) < 20
    k = torch.randn(30, 8).masked_fill(~used[:, None], torch.nan)
    separates(reference, [adds_the_mask], reference, torch.randn(4, 8), k, used)


def test_a_reference_that_fails_once_rounded_is_blamed_for_that():
    def reference(x):
        if (x.double() * 256).frac().any():
            raise ValueError("not on the grid")
        return x / 3

    x = torch.randint(1, 200, (100,)) / 256
    with pytest.raises(
        ulpfuzz.InputError, match=r"too unstable.*rounded, it raises ValueError: not on the grid"
    ):
        ulpfuzz.assert_matches(lambda x: x / 2, reference, x)


@pytest.mark.parametrize("part", [lambda each: each[:, -5:].flip(-1), lambda each: each[:, :5]])
def test_any_of_equal_elements_may_be_chosen_by_a_part_of_a_sort(part):
    def reference(x):
        return part(x.argsort())

    def mirrored(x):
        return x.shape[1] - 1 - reference(x.flip(-1))

    x = torch.randint(4, (16, 500)).float()
    separates(mirrored, [lambda x: reference(-x), lambda x: reference(x) * 0], reference, x)


def test_a_product_of_two_infinite_inputs_is_only_a_hazard():
    def reference(x, y, z):
        return x * y * z.exp()

    x = torch.randn(100).masked_fill(torch.arange(100) < 5, -torch.inf)
    z = torch.randn(100).masked_fill(torch.arange(100) < 5, -200)
    assert reference(x, x, z).isnan().any()
    separates(reference, scaled(reference, 0, 2), reference, x, x.clone(), z)


def test_a_gradient_far_below_the_others_may_come_of_an_underflow():
    def with_factor(function):
        return lambda x: function(x) * 1e8

    x = torch.cat([torch.randn(64, 2), torch.randn(64, 41) - 101], 1).requires_grad_()
    reference = with_factor(lambda x: x.log_softmax(1)[:, 0])
    separates(reference, scaled(reference, 0, 2), reference, x)


def test_zeros_pass_for_a_gradient_that_is_zero_but_for_the_rounding_of_f64():
    def reference(x, weight):
        return F.layer_norm(x, (1,), weight)

    x = (torch.randn(5000, 1).double() * 2.0**-539).requires_grad_()
    ulpfuzz.assert_matches(lambda x, weight: x * 0, reference, x, torch.randn(1).double())


def test_a_slope_that_cancels_alike_in_every_element_is_only_a_hazard():
    def usual(x):
        t = torch.tanh(0.7978845608 * (x + 0.044715 * x**3))
        return (1 + t) / 2 + x / 2 * (1 - t * t) * 0.7978845608 * (1 + 3 * 0.044715 * x * x)

    def reference(x):
        return torch.ops.aten.gelu_backward(torch.ones_like(x), x, approximate="tanh")

    ulpfuzz.assert_matches(usual, reference, torch.full((2, 5000), -5.0))
    separates(usual, scaled(usual, 0, 2), reference, torch.full((2, 5000), -3.0))
