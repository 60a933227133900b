"""A solution may use TF32 only if its own code asks for that."""

import pytest

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, a, b):
        return a @ b

m, k, n = 32, 512, 48

def get_inputs():
    return [torch.rand(m, k), torch.rand(k, n)]

def get_init_inputs():
    return []
"""
# No CPU has TF32, so this stands in for Triton's module.
SOLUTION = """
class tl:
    @staticmethod
    def dot(a, b, **precision):
        a, b = ((x.view(torch.int32) & -8192).view(torch.float32) for x in (a, b))
        return a @ b

class ModelNew(Model):
    def forward(self, a, b):
        return {}
"""


@pytest.mark.parametrize(
    "result, status",
    [
        ("tl.dot(a, b)", 0),
        ("tl.dot(a, b, allow_tf32=False)", 1),
        ("tl.dot(a, b) * 0", 1),
        ("tl.dot(a, b) * 2", 1),
        ("tl.dot(a, b) * 1.01", 1),
    ],
)
def test_the_status(ulp, result, status):
    ulp.write("problem.py", PROBLEM, "")
    files = ulp.write("solution.py", PROBLEM + SOLUTION.format(result), ""), "--reference", "problem.py"
    flags = "--runs", 8, "--seed", 1, "--minimize-share", 0, "--lanes", 1, "--stop-at-defect"
    ran = ulp("fuzz", *files, *flags, CUDA_VISIBLE_DEVICES="")
    assert ran.status == status, ran.out + ran.err
