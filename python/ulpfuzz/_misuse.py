"""Tells a function that does not fit its declaration from a kernel that fails."""

import re
import traceback

from ._binding import Invocation
from ._call import Operand
from ._declaration import Declaration
from ._errors import InputError


class Misuse(InputError):
    """The function does not take or return what its op and its declaration say."""


def _is_contiguous(operand: Operand) -> bool:
    dense = 1
    for extent, stride in zip(operand.shape[::-1], operand.strides[::-1], strict=True):
        if extent > 1 and stride != dense:
            return False
        dense *= extent
    return True


def hint_for(error: Exception, declaration: Declaration, invocation: Invocation) -> str | None:
    """What to declare, if the exception shows that the function was given arrays that it was not written for.

    Any other exception may be a bug that only some cases reach, and so stays a finding.
    """
    text, place = str(error), traceback.extract_tb(error.__traceback__)[-1]
    passed = [invocation.operands[name] for name in invocation.arrays()]
    statement = place.line or ""
    # An assertion in a library, or in a backward pass, fails on what the user's code passed it: a real bug.
    asserts = isinstance(error, AssertionError) and place.filename == declaration.file
    asserts = asserts and place.name != "backward"

    unpacks_a_shape = "values to unpack" in text and re.search(r"\.(shape|size\(\)|stride\(\))", statement)
    if unpacks_a_shape or (asserts and re.search(r"\.ndim|\.dim\(\)|len\(\w+\.shape\)", statement)):
        shapes = ", ".join(f"{each.name}{list(each.shape)}" for each in passed)
        advice = "ranks= says how many axes it takes" if declaration.ranks else "squeeze= takes an axis away"
        return f"it gets {shapes}, and {advice}"
    if asserts and "contiguous" in statement and not all(map(_is_contiguous, passed)):
        return 'if it takes no other layout, declare layouts="contiguous"'
    is_no_tensor = r"'numpy.ndarray' object has no attribute|Tensor.*\bnumpy.ndarray"
    if declaration.arrays == "numpy" and re.search(is_no_tensor, text):
        return "it gets NumPy's arrays, unless arrays= names another library"
    is_not_on_gpu = r"\(cpu tensor\?\)|must be a CUDA tensor|Expected all tensors to be on the same device"
    if declaration.device == "cpu" and (
        re.search(is_not_on_gpu, text) or (asserts and "is_cuda" in statement)
    ):
        return 'it gets arrays on the CPU, unless device="cuda" is declared'
    if "leaf Variable that requires grad is being used in an in-place" in text:
        return "if it overwrites an input by design, name that in overwrites="
    return None
