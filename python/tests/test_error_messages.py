"""The one line that describes a kernel's exception names its place and its cause."""

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from ulpfuzz._errors import describe_exception


@triton.jit
def narrow_product(x):
    tile = tl.load(x + tl.zeros([16, 4], tl.int32))
    tl.store(x, tl.sum(tl.dot(tile, tl.trans(tile))))


def test_tritons_compiler_gives_its_cause_and_not_the_source():
    source = triton.compiler.ASTSource(narrow_product, {"x": "*fp16"})
    with pytest.raises(triton.CompilationError) as raised:
        triton.compile(source, target=GPUTarget("cuda", 90, 32))
    line = describe_exception(raised.value, __file__)
    assert "CompilationError: Input shapes should have" in line and "tl.load" not in line


def test_a_backward_pass_of_a_library_is_placed_in_that_library():
    class Forgetful(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad_out):
            (_,) = ctx.saved_tensors

    with pytest.raises(ValueError) as raised:
        Forgetful.apply(torch.ones((), requires_grad=True)).backward()
    line = Forgetful.backward.__code__.co_firstlineno + 2
    assert describe_exception(raised.value, "wrapper.py").startswith(
        f"test_error_messages.py:{line}: ValueError"
    )


def test_an_error_in_a_row_that_is_run_alone_says_so(ulp):
    source = """
    @ulpfuzz.target("relu")
    def needs_two_rows(x):
        assert len(x) > 1
        return np.maximum(x, 0)
    """
    ran = ulp("check", ulp.write("k.py", source), "--dims", "rows=8")
    assert ran.status == 1 and "in a rerun of one row alone" in ran.out, ran.out + ran.err
