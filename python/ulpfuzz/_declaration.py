"""@ulpfuzz.target. It only records its arguments, so that it does not slow the import of a user's file."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ._call import Call
from ._contract import ContractLike
from ._errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True)
class Limit:
    """The sizes that a target takes for one dim. With no `low`, it is 1, or 0 if the target takes `empty`."""

    low: int | None = None
    high: int | None = None
    multiple_of: int | None = None
    power_of_two: bool = False
    one_of: Sequence[int] = ()
    equal_to: str | None = None


LimitLike = Limit | Mapping[str, Any] | Sequence[int] | int


@dataclass(frozen=True)
class Declaration:
    function: Callable[..., Any]
    file: str
    line: int
    op: Any
    name: str
    dtypes: Sequence[object]
    arrays: str
    device: str
    contract: ContractLike
    layouts: Sequence[str]
    limits: Mapping[str, LimitLike]
    attributes: Mapping[str, float | str]
    empty: bool
    squeeze: Sequence[str]
    masks: Sequence[str]
    options: Mapping[str, Sequence[object]]
    supports: Callable[[Call], object] | None
    backward: bool
    backward_contract: ContractLike
    overwrites: Sequence[str]
    ranks: Sequence[object] = ()
    in_place: Sequence[str] = ()
    wrapper: Callable[[Callable[..., Any]], Callable[..., Any]] | None = None  # such as torch.compile
    summary: str = ""  # for `ulpfuzz list`, in place of the docstring
    broadcasts_updated: bool = False  # it returns an updated operand, which it may get as a broadcast one
    algorithm_signs: Sequence[tuple[str, str]] = ()  # (part of a kernel's name, the algorithm it implies)


declarations: list[Declaration] = []


def as_list(given: Any) -> list[Any]:
    """An argument that takes several values also takes one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def target(
    op: str,
    *,
    dtypes: Iterable[object] | str = ("f32",),
    arrays: str = "numpy",
    device: str | None = None,
    contract: ContractLike = None,
    name: str | None = None,
    layouts: Iterable[str] | str = "any",
    limits: Mapping[str, LimitLike] | None = None,
    attributes: Mapping[str, float | str] | None = None,
    empty: bool = False,
    squeeze: Iterable[str] | str = (),
    masks: Iterable[str] | str = ("additive", "bool"),
    options: Mapping[str, Sequence[object]] | None = None,
    supports: Callable[[Call], object] | None = None,
    backward: bool = False,
    backward_contract: ContractLike = None,
    overwrites: Iterable[str] | str = (),
    ranks: Iterable[int] | int | str = (),
    in_place: Iterable[str] | str = (),
) -> Callable[[Function], Function]:
    """Makes a function a target for `op`, and returns it unchanged. docs/python.md explains each argument."""
    if not isinstance(op, str):
        raise InputError('ulpfuzz.target needs the name of an op, as in @ulpfuzz.target("softmax")')
    caller = sys._getframe(1)
    file, line = caller.f_code.co_filename, caller.f_lineno

    def declare(function: Function) -> Function:
        declarations.append(
            Declaration(
                function,
                file,
                line,
                op,
                name or str(getattr(function, "__name__", op)).strip("<>"),
                as_list(dtypes),
                arrays,
                device or ("cuda" if arrays == "cupy" else "cpu"),
                contract,
                as_list(layouts),
                limits or {},
                attributes or {},
                empty,
                as_list(squeeze),
                as_list(masks),
                options or {},
                supports,
                backward,
                contract if backward_contract is None else backward_contract,
                as_list(overwrites),
                range(1, 6) if isinstance(ranks, str) and ranks == "any" else as_list(ranks),
                as_list(in_place),
            )
        )
        return function

    return declare
