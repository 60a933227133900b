"""What the core knows of an op or a dtype."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _native


@dataclass(frozen=True)
class AttributeSpec:
    name: str
    default: float
    samples: list[float]
    words: list[str]
    opt_in: bool


@dataclass(frozen=True)
class OperandSpec:
    name: str
    is_read: bool
    is_written: bool
    axes: list[str]
    optional: bool
    opt_in: bool
    is_mask: bool


@dataclass(frozen=True)
class OpSchema:
    name: str
    dims: list[str]
    attributes: dict[str, AttributeSpec]
    operands: dict[str, OperandSpec]
    definition: dict[str, Any] | None  # of a user's op

    @classmethod
    def from_json(cls, json: dict[str, Any], definition: dict[str, Any] | None = None) -> "OpSchema":
        return cls(
            json["name"],
            json["dims"],
            {each["name"]: AttributeSpec(**each) for each in json["attributes"]},
            {each["name"]: OperandSpec(**each) for each in json["operands"]},
            definition,
        )

    @property
    def first_output(self) -> str:
        """The first output, or else the first operand that is updated. `out` and `grad_out` refer to it."""
        written = [spec for spec in self.operands.values() if spec.is_written]
        return min(written, key=lambda spec: spec.is_read).name

    @property
    def usual_operands(self) -> list[str]:
        """Those that are not opt-in. They come first, and a list of dtypes may end after them."""
        return [name for name, spec in self.operands.items() if not spec.opt_in]

    @property
    def is_on_rows(self) -> bool:
        return self.dims == ["rows", "cols"]


# The definitions of the user's ops that a file can name, by name.
Definitions = Mapping[str, dict[str, Any]]


@functools.cache
def built_in_op(name: str) -> OpSchema:
    return OpSchema.from_json(_native.ask("op", name=name))


@functools.cache
def built_in_op_names() -> list[str]:
    return list(_native.ask("ops")["names"])


def op_named(name: str, custom: Definitions) -> OpSchema:
    """The user's op wins, so that a new built-in op breaks nobody's file."""
    if name not in custom:
        return built_in_op(name)
    return OpSchema.from_json(_native.ask("own_op", definition=custom[name]), custom[name])


def gradients_of(op: OpSchema, custom: Definitions) -> list[OpSchema]:
    """A built-in gradient never serves a user's op, which shares only a name with the built-in one."""
    names = dict.fromkeys([*(() if op.definition else built_in_op_names()), *custom])
    return [op_named(name, custom) for name in names if name.startswith(op.name + "_backward")]


@dataclass(frozen=True)
class DType:
    name: str
    code: int
    size: int
    long_name: str  # NumPy's, PyTorch's and JAX's
    safetensors_name: str
    is_float: bool = True
    in_numpy: bool = True  # or else in the package ml_dtypes


# The codes are those of `ulpfuzz_dtype` in plugin.h.
DTYPES = (
    DType("f64", 1, 8, "float64", "F64"),
    DType("f32", 2, 4, "float32", "F32"),
    DType("f16", 3, 2, "float16", "F16"),
    DType("bf16", 4, 2, "bfloat16", "BF16", in_numpy=False),
    DType("e4m3", 5, 1, "float8_e4m3fn", "F8_E4M3", in_numpy=False),
    DType("e5m2", 6, 1, "float8_e5m2", "F8_E5M2", in_numpy=False),
    DType("tf32", 7, 4, "tf32", "F32"),
    DType("bool", 32, 1, "bool", "BOOL", is_float=False),
    DType("i32", 33, 4, "int32", "I32", is_float=False),
    DType("i64", 34, 8, "int64", "I64", is_float=False),
    DType("e4m3fnuz", 8, 1, "float8_e4m3fnuz", "F8_E4M3FNUZ", in_numpy=False),
    DType("e5m2fnuz", 9, 1, "float8_e5m2fnuz", "F8_E5M2FNUZ", in_numpy=False),
    DType("e8m0", 10, 1, "float8_e8m0fnu", "F8_E8M0", in_numpy=False),
    DType("e2m3", 11, 1, "float6_e2m3fn", "", in_numpy=False),
    DType("e3m2", 12, 1, "float6_e3m2fn", "", in_numpy=False),
    DType("e2m1", 13, 1, "float4_e2m1fn", "", in_numpy=False),
    DType("i8", 35, 1, "int8", "I8", is_float=False),
    DType("u8", 36, 1, "uint8", "U8", is_float=False),
    # A kernel gets these as the bytes that hold them.
    DType("i4", 37, 1, "int8", "I8", is_float=False),
    DType("u4", 38, 1, "uint8", "U8", is_float=False),
    DType("i4x2", 39, 1, "uint8", "U8", is_float=False),
    DType("u4x2", 40, 1, "uint8", "U8", is_float=False),
    DType("e2m1x2", 41, 1, "uint8", "U8", is_float=False),
)
DTYPE_BY_CODE = {dtype.code: dtype for dtype in DTYPES}


def long_name_of(dtype: object) -> str:
    """Of np.float32, np.dtype("f4"), torch.float32 and the like."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


@functools.cache
def dtype_named(typed: object) -> DType:
    name = long_name_of(typed)
    known = [dtype for dtype in DTYPES if name in (dtype.name, dtype.long_name)]
    return known[0] if known else DTYPE_BY_CODE[_native.ask("dtype", name=name)["code"]]
