"""A KernelBench solution's fault that lies in the values is a defect, though only one shape is promised."""

import pytest

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x.tanh()

rows, cols = 32, 48

def get_inputs():
    return [torch.rand(rows, cols)]

def get_init_inputs():
    return []
"""
# The exponential overflows from 44, which normal data do not reach.
OVERFLOWS = "((2 * x).exp() - 1) / ((2 * x).exp() + 1)"


def search(ulp, forward, runs):
    ulp.write("problem.py", PROBLEM, "")
    solution = f"{PROBLEM}\nclass ModelNew(Model):\n    def forward(self, x):\n        {forward}\n"
    files = ulp.write("solution.py", solution, ""), "--reference", "problem.py"
    flags = "--seed", 1, "--minimize-share", 0, "--lanes", 1, "--stop-at-defect", "--json"
    return ulp("fuzz", *files, "--runs", runs, *flags, CUDA_VISIBLE_DEVICES="")


@pytest.mark.parametrize(
    "forward, runs",
    [
        pytest.param(f"x = x.view(32, 48); return {OVERFLOWS}", 20, id="fixed_to_its_shape"),
        pytest.param("return x.tanh() * (1 + (x.min() == x.max()) * (x.numel() > 1))", 300, id="rare_values"),
    ],
)
def test_it_is_a_defect_at_the_problems_own_shape(ulp, forward, runs):
    ran = search(ulp, forward, runs)
    sizes = [each["case"]["dims"] for each in ran.json()["findings"] if each["severity"] == "defect"]
    assert sizes and all(each == {"rows": 32, "cols": 48} for each in sizes), ran.out + ran.err


def test_wrong_values_at_other_shapes_alone_stay_a_hazard(ulp):
    ran = search(ulp, "return x.tanh() * (1 if x.shape == (32, 48) else 2)", 100)
    assert ran.status == 0 and "wrong" in ran.kinds("hazard"), ran.out + ran.err
