"""The contract of a solution that --reference checks, which has no decorator to declare one."""

import ast
from dataclasses import replace
from importlib.util import decode_source
from pathlib import Path

from .._contract import Contract, as_contract

_NAMES_OF_TRITONS_DOT = ("tl.dot", "triton.language.dot")
_KEYWORDS_AGAINST_TF32 = (("allow_tf32", False), ("input_precision", "ieee"), ("input_precision", "tf32x3"))


def _asks_for_tf32(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or ast.unparse(node.func) not in _NAMES_OF_TRITONS_DOT:
        return False
    given = [(each.arg, each.value.value) for each in node.keywords if isinstance(each.value, ast.Constant)]
    return not any(each in _KEYWORDS_AGAINST_TF32 for each in given)


def contract_of(solution: Path) -> Contract:
    """Triton's dot works in TF32 unless it is told otherwise. No benchmark asks for the same bits twice."""
    tree = ast.parse(decode_source(solution.read_bytes()))
    preset = "tf32" if any(map(_asks_for_tf32, ast.walk(tree))) else None
    return replace(as_contract(preset), deterministic=False)
