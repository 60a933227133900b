"""Which NaNs among the inputs of a PyTorch reference make a wrong result a mere hazard."""

import pytest
import torch

import ulpfuzz

torch.set_num_threads(1)


@pytest.mark.parametrize(
    "reference, kernel",
    [
        (torch.sign, lambda x: torch.where(x > 0, 1.0, -1.0)),
        (lambda x: (x > 0).float(), lambda x: 1 - (x <= 0).float()),
        (lambda x: (x < 0).float(), lambda x: 1 - (x >= 0).float()),
    ],
)
def test_a_comparison_does_not_hide_that_a_result_depends_on_a_nan(reference, kernel):
    torch.manual_seed(0)
    x = torch.randn(8, 64)
    x[2] = torch.nan
    ulpfuzz.assert_matches(kernel, reference, x)
    for factor, strict in (1, True), (0, False), (2, False):
        with pytest.raises(AssertionError, match="does not match"):
            ulpfuzz.assert_matches(lambda x, by=factor: kernel(x) * by, reference, x, strict=strict)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x.nansum(1),
        lambda x: x.sort()[0][:, :3].nansum(1),
        lambda x: x.nanmean(1) * (~x.isnan()).sum(1),
        lambda x: x.nan_to_num().sum(1),
        lambda x: x.where(x.isfinite(), 0).sum(1),
    ],
)
def test_a_kernel_must_deal_with_nan_if_its_reference_does(reference):
    x = torch.tensor([[1, 2, torch.nan, 3]])
    with pytest.raises(AssertionError, match="does not match"):
        ulpfuzz.assert_matches(lambda x: x.sum(1), reference, x)


def assert_only_a_hazard(kernel, reference, *inputs):
    ulpfuzz.assert_matches(kernel, reference, *inputs)
    for factor, strict in (1, True), (0, False), (2, False):
        with pytest.raises(AssertionError, match="does not match"):
            ulpfuzz.assert_matches(lambda *x, by=factor: kernel(*x) * by, reference, *inputs, strict=strict)


@pytest.mark.parametrize("result", [0, 1])
def test_a_nan_may_be_sorted_before_minus_infinity(result):
    torch.manual_seed(0)
    x = torch.randn(8, 64)
    x[2, 5], x[2, 9] = -torch.inf, torch.nan

    def nan_first(x):
        return x.sort()[result].where(~x.isnan().any(1, keepdim=True), x.sort()[result].roll(1, 1))

    assert_only_a_hazard(nan_first, lambda x: x.sort()[result], x)


def test_a_clamp_does_not_hide_that_minus_infinity_was_a_factor():
    torch.manual_seed(0)
    x, weight = torch.randn(8, 64), torch.randn(64, 32)
    x[2, 5] = -torch.inf

    def kernel(x, weight):
        return (x @ weight + 0 * x.sum(1, keepdim=True)).fmax(torch.tensor(-1.0)).clamp(max=1)

    assert_only_a_hazard(kernel, lambda x, weight: (x @ weight).clamp(-1, 1), x, weight)


def test_minus_infinity_that_is_added_to_a_product_stays_a_mask():
    torch.manual_seed(0)
    inputs = torch.tensor([0, -torch.inf] * 4), torch.randn(8, 16) / 4, torch.randn(16)
    with pytest.raises(AssertionError, match="does not match"):
        ulpfuzz.assert_matches(
            lambda _, a, b: (a @ b).softmax(0), lambda *x: x[0].addmv(*x[1:]).softmax(0), *inputs
        )


SQUARED_RELU = """
import torch

class Squared(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, slope):
        ctx.save_for_backward(x.relu() * slope)
        return x.relu().square()

    @staticmethod
    def backward(ctx, grad_out):
        return grad_out * ctx.saved_tensors[0], None

@ulpfuzz.target(reference=lambda x: x.relu().square(), inputs=lambda rows=16: torch.randn(rows, 64),
                backward=True, options={"slope": [2, 4]})
def squared(x, *, slope):
    return Squared.apply(x, slope)
"""


@pytest.mark.parametrize("slope, status", [(2, 0), (4, 1)])
def test_a_nan_in_the_outputs_gradient_is_no_garbage(ulp, slope, status):
    target = ulp.write("kernels.py", SQUARED_RELU) + "::squared.backward"
    ran = ulp(
        "check", target, "--values", "grad_out=special,one_in=4", "--option", f"slope={slope}", "--json"
    )
    assert ran.status == status and "nonfinite" in ran.kinds("hazard"), ran.out + ran.err
