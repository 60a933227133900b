"""Calls a built-in target on PyTorch's tensors, through the plug-in ABI."""

import ctypes
import functools
from collections.abc import Mapping
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int32, c_int64, c_uint32, c_void_p, pointer, sizeof
from typing import Any

import torch

import ulpfuzz
from ulpfuzz import _native
from ulpfuzz._schema import built_in_op, dtype_named

_Step = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p)
_Prepare = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_void_p)


class _Target(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("device", c_int32),
        ("name", c_char_p),
        ("op", c_char_p),
        ("summary", c_char_p),
        ("dtypes", POINTER(c_char_p)),
        ("options", POINTER(c_void_p)),
        ("layouts", c_uint32),
        ("self", c_void_p),
        ("supports", _Step),
        ("prepare", _Prepare),
        ("run", _Step),
        ("source", c_void_p),
        ("release", CFUNCTYPE(None, c_void_p)),
        ("four_lists", c_void_p * 4),
        ("flags", c_uint32),
        ("in_place", POINTER(c_char_p)),
    )


class _Module(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("abi_version", c_uint32), ("targets", POINTER(POINTER(_Target))))


class _Prepared(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("plan", c_void_p),
        ("workspace_bytes", c_int64),
        ("contract", POINTER(_native.ContractStruct)),
    )


def _listed(pointers: Any) -> list[Any]:
    """Of a list that ends with NULL."""
    found: list[Any] = []
    while pointers and pointers[len(found)]:
        found.append(pointers[len(found)])
    return found


def _settings(values: Mapping[str, float]) -> _native.SettingsStruct:
    items = [_native.SettingStruct(name.encode(), int(value), value) for name, value in values.items()]
    return _native.SettingsStruct((_native.SettingStruct * len(items))(*items), len(items))


def _tensor(name: str, access: int, tensor: torch.Tensor | None) -> _native.TensorStruct:
    made = _native.TensorStruct(sizeof(_native.TensorStruct), _native.ABSENT, name.encode())
    if tensor is not None:
        made.access, made.dtype, made.rank = access, dtype_named(tensor.dtype).code, tensor.dim()
        made.shape[: tensor.dim()], made.strides[: tensor.dim()] = tensor.shape, tensor.stride()
        made.data, made.alignment = tensor.data_ptr(), min(tensor.data_ptr() & -tensor.data_ptr(), 256)
    return made


class BuiltInTarget:
    def __init__(self, abi: _Target) -> None:
        self._abi = abi
        self.name: str = abi.name.decode()
        self.op = built_in_op(abi.op.decode())
        self.device = "cuda" if abi.device else "cpu"
        self.dtypes: list[str] = [each.decode() for each in _listed(abi.dtypes) if b"," not in each]
        self.layouts: int = abi.layouts
        # The input whose memory `out` may have.
        self.overwritten = dict(each.decode().split("=") for each in _listed(abi.in_place)).get("out")

    def __call__(self, tensors: Mapping[str, torch.Tensor], settings: Mapping[str, Any]) -> None:
        """`settings` holds attributes, and the dims that no operand shows."""
        dims = {name: value for name, value in settings.items() if name in self.op.dims}
        attributes = {}
        for name, attribute in self.op.attributes.items():
            value = settings.get(name, attribute.default)
            attributes[name] = attribute.words.index(value) if isinstance(value, str) else value
        operands = []
        for name, spec in self.op.operands.items():
            access = _native.INPUT * spec.is_read + _native.OUTPUT * spec.is_written
            operands.append(pointer(_tensor(name, access, tensors.get(name))))
            dims |= zip(spec.axes, tensors[name].shape, strict=True) if name in tensors else {}
        call = _native.CallStruct(
            sizeof(_native.CallStruct),
            90 * (self.device == "cuda"),
            (POINTER(_native.TensorStruct) * (len(operands) + 1))(*operands),
            _settings({name: dims[name] for name in self.op.dims}),
            _settings(attributes),
        )
        self._run(call)

    def _run(self, call: _native.CallStruct) -> None:
        abi, why = self._abi, _native.MessageStruct()

        def require(status: int) -> None:
            if status != _native.OK:
                raise (ulpfuzz.Unsupported if status == _native.UNSUPPORTED else RuntimeError)(
                    why.text.decode()
                )

        contract = _native.ContractStruct(sizeof(_native.ContractStruct))
        prepared = _Prepared(sizeof(_Prepared), contract=pointer(contract))
        if abi.supports:
            require(abi.supports(abi.self, byref(call), byref(why)))
        require(abi.prepare(abi.self, byref(call), byref(prepared), byref(why)))
        try:
            workspace = torch.empty(prepared.workspace_bytes // 4 + 1, device=self.device)
            call.workspace = workspace.data_ptr()
            require(abi.run(prepared.plan, byref(call), byref(why)))
        finally:
            if abi.release:
                abi.release(prepared.plan)


@functools.cache
def targets_in(family: str) -> dict[str, BuiltInTarget]:
    """Of a module such as "libm" or "planted.cpu", by name."""
    entry = ctypes.CDLL(str(_native.private_folder() / "targets" / f"{family}.so")).ulpfuzz_module_entry
    entry.restype = POINTER(_Module)
    module = entry(1, byref(_native.MessageStruct()))
    return {each.name: each for each in (BuiltInTarget(abi[0]) for abi in _listed(module[0].targets))}
