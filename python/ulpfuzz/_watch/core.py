"""Hands a part of a call to the C++ judge, and has a finding saved."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import torch

from .. import _native, _worker
from .._call import BASE_ALIGNMENT
from .._schema import built_in_op, dtype_named
from .switches import switches_for, target_for
from .tensors import Tensor, packed_on_host
from .translations import Part

_ANY_STRIDE = -1  # as in core/layout_of_strides.hpp

# The core takes each call's contract from a torch.* target, which it asks this package for.
_native.library().ulpfuzz_set_host(_worker.HOST)


def _compute_capability(device: Any) -> int:
    major, minor = torch.cuda.get_device_capability(device) if device.type == "cuda" else (0, 0)
    return int(10 * major + minor)


def _case_of(part: Part) -> dict[str, Any]:
    schema = built_in_op(part.op)
    tensors = {**part.inputs, **part.outputs}
    dims = {
        dim: extent
        for name, tensor in ({} if part.axes else tensors).items()
        for dim, extent in zip(schema.operands[name].axes, tensor.shape, strict=True)
        if dim in schema.dims
    }
    dims.update({dim: part.extent(dim) for dim in schema.dims if part.axes})
    operands: dict[str, Any] = {name: None for name, spec in schema.operands.items() if spec.optional}
    operands.update({name: {"dtype": dtype_named(each.dtype).name} for name, each in tensors.items()})
    for name, value in part.constants.items():
        operands[name]["values"] = str(value)
    return {
        "target": target_for(part),
        "dtype": dtype_named(part.dtype).name,
        "dims": {**dims, **part.dims},
        "attributes": {name: float(value) for name, value in part.attributes.items()},
        "operands": operands,
    }


def _place_of(part: Part, name: str, tensor: Tensor) -> dict[str, Any]:
    tensor, dims = part.stand_ins.get(name, tensor), built_in_op(part.op).operands[name].axes
    strides = list(tensor.stride())
    is_result = any(tensor is each for each in part.outputs.values())
    for axis, size in enumerate(tensor.shape):
        is_made_up = not part.axes and dims[axis] in part.made_up
        if is_made_up or (is_result and size == 1 and strides[axis] == 0):
            strides[axis] = _ANY_STRIDE
    return {
        "shape": tensor.shape,
        "strides": strides,
        "offset": tensor.storage_offset() % (BASE_ALIGNMENT // tensor.element_size()),
        "memory_of": part.in_place.get(name, ""),
    }


def describe(part: Part) -> dict[str, Any]:
    """All that the core needs to make a case of the call. It reads no tensor's data."""
    tensors = {**part.inputs, **part.outputs}
    return {
        "case": _case_of(part),
        "switches": switches_for(part),
        "compute_capability": _compute_capability(part.device),
        "axes": part.axes,
        "places": {name: _place_of(part, name, each) for name, each in tensors.items()},
    }


def judge(part: Part, rerun: Part | None, max_work: float | None) -> dict[str, Any]:
    """Past `max_work`, it only compares the two runs. Raises InputError if no target takes the call."""
    if max_work is None:
        is_screened = part.device.type == "cuda" and part.dtype != torch.float64
        max_work = 2**39 if is_screened else 2**34
    groups = {"inputs": part.inputs, "outputs": part.outputs, "rerun": rerun.outputs if rerun else {}}
    copies = {
        group: {name: packed_on_host(part.folded(name, each)) for name, each in tensors.items()}
        for group, tensors in groups.items()
        if tensors
    }
    # The screen runs on the current GPU. A negative number selects none.
    with torch.cuda.device(part.device if part.device.type == "cuda" else -1):
        return _native.ask(
            "judge_call",
            **describe(part),
            most_work=min(max_work, sys.float_info.max),
            **{
                group: {
                    name: {"address": each.data_ptr(), "shape": each.shape} for name, each in tensors.items()
                }
                for group, tensors in copies.items()
            },
        )


def _safetensors_content(tensors: dict[str, Tensor]) -> bytes:
    header, blocks, end = {}, [], 0
    for name, tensor in tensors.items():
        blocks.append(packed_on_host(tensor).detach().reshape(-1).view(torch.uint8).numpy().tobytes())
        start, end = end, end + len(blocks[-1])
        dtype = dtype_named(tensor.dtype).safetensors_name
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *blocks])


def _command() -> str:
    """The command to print for a replay. The one that pip installed beside this Python also uses it."""
    installed = shutil.which("ulpfuzz")
    is_ours = installed is not None and Path(installed).parent == Path(sys.executable).parent
    return "ulpfuzz" if is_ours else str(_native.program())


def save(part: Part, case: dict[str, Any], violation: dict[str, Any], folder: Path) -> tuple[Path, str]:
    """Saves a finding, with its inputs in a file beside it, and returns its path and its text."""
    content = _safetensors_content({name: part.folded(name, each) for name, each in part.inputs.items()})
    file = folder / f"{part.op}.{hashlib.sha256(content).hexdigest()[:8]}.safetensors"
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_suffix(f".{os.getpid()}.tmp")
    try:
        unfinished.write_bytes(content)
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)
    for name in part.inputs:
        case["operands"][name]["values"] = {"file": str(file), "array": name}
    saved = _native.ask(
        "save_finding", case=case, violation=violation, folder=str(folder), program=_command()
    )
    return Path(saved["path"]), saved["text"]
