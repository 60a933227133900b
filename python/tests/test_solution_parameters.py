"""When a solution is given the parameters of its KernelBench problem."""

import pytest
import torch

from ulpfuzz._problems.portable.kernelbench import KernelBenchProblem

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        return 3 * self.linear(x) + 1

rows, width = 8, 48

def get_inputs():
    return [torch.rand(rows, width)]

def get_init_inputs():
    return [width]
"""


def drawn_afresh(linear):
    return torch.randn_like(linear.weight), torch.zeros_like(linear.bias)


def folded(linear):
    return 3 * linear.weight.T.half(), 3 * linear.bias + 1


@pytest.mark.parametrize(
    "start, forward, is_right",
    [
        (drawn_afresh, lambda x, weight, bias: 3 * (x @ weight.T + bias) + 1, True),
        (drawn_afresh, lambda x, weight, bias: 3 * (x @ weight + bias) + 1, False),
        (drawn_afresh, lambda x, weight, bias: 3 * x @ weight.T + 1, False),
        (folded, lambda x, weight, bias: x @ weight.float() + bias, True),
    ],
)
def test_only_the_forward_pass_decides(tmp_path, start, forward, is_right):
    class ModelNew(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.weight, self.bias = map(torch.nn.Parameter, start(torch.nn.Linear(width, width)))

        def forward(self, x):
            return forward(x, self.weight, self.bias)

    (tmp_path / "problem.py").write_text(PROBLEM)
    problem = KernelBenchProblem(str(tmp_path / "problem.py"), {"ModelNew": ModelNew})
    got, wanted = (
        made({}, torch.float32, "cpu")(torch.ones(8, 48)) for made in (problem.kernel, problem.reference)
    )
    assert torch.allclose(got, wanted, atol=0.01) == is_right
