"""How each array library spells what a repro does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from .._call import Operand
from .._errors import Unsupported
from .._schema import dtype_named
from .literals import filled, index, literal, number


@dataclass(frozen=True)
class Values:
    """An operand's elements: one common value and its exceptions, or a list, or a file."""

    common: str = ""
    exceptions: tuple[tuple[tuple[int, ...], str], ...] = ()
    listed: tuple[str, ...] = ()
    file: str = ""
    is_transposed: bool = False  # the list or the file runs along the first axis, and not the last


@dataclass(frozen=True)
class ReproOperand:
    """An operand, and how a repro lays it out and fills it."""

    name: str  # of its variable
    operand: Operand
    offset: int  # elements from a 256-byte boundary
    values: Values | None  # None for an output

    @property
    def stored_shape(self) -> tuple[int, ...]:
        pairs = zip(self.operand.shape, self.operand.strides, strict=True)
        return tuple(min(extent, 1) if stride == 0 else extent for extent, stride in pairs)

    @property
    def is_dense(self) -> bool:
        strides = [1]
        for extent in self.operand.shape[:0:-1]:
            strides.insert(0, strides[0] * extent)
        return self.offset == 0 and (not self.operand.shape or tuple(strides) == self.operand.strides)

    @property
    def bytes(self) -> int:
        return (self.offset + self.operand.span) * self.operand.item_size

    @property
    def garbage(self) -> str:
        dtype = self.operand.dtype
        return element_literal(dtype, "nan" if dtype_named(dtype).is_float else "-1")

    def exceptions(self) -> list[str]:
        return [f"{self.name}{index(at)} = {value}" for at, value in (self.values or Values()).exceptions]


def element_literal(dtype: str, text: str) -> str:
    if dtype_named(dtype).is_float:
        return number(float(text))
    return str(text != "0") if dtype == "bool" else text


class Dialect(ABC):
    module: str
    helper: str  # a function that the other texts may call
    fill_new_array = ""  # statements that set every byte of `array` to `byte`
    fill_shared_memory = ""  # statements that run the kernel `fill` of `source` on every multiprocessor
    synchronize = ""  # a statement that waits for the GPU, and raises the error of a kernel that has faulted

    # Expressions, in which {0} stands for an array.
    doubles: str  # a flat float64 copy, which `first_difference` compares
    copy = "{0}.copy()"
    first_true = "{0}.argmax().item()"
    array_of_bytes: ClassVar[dict[str, str]]  # by device, for a host's buffer or CUDA's array interface
    writable = "{0}"  # as `Arrays.writable`
    broadcast: str  # to the shape {1}

    # Statements that write into the array {0}.
    assign_common = assign_elements = "{0}[...] = {1}"

    def __init__(self, device: str) -> None:
        self.device = device

    @abstractmethod
    def dtype(self, name: str) -> str: ...

    @abstractmethod
    def make(self, placed: ReproOperand) -> list[str]:
        """Statements that define an operand that is not empty."""

    @abstractmethod
    def zeros(self, operand: Operand) -> str: ...

    @abstractmethod
    def memory(self, size: int, byte: str) -> str:
        """An expression for aligned memory that is filled with `byte`."""

    @abstractmethod
    def view(self, memory: str, start: int, placed: ReproOperand, shape: tuple[int, ...]) -> str: ...

    @abstractmethod
    def _elements(self, placed: ReproOperand, values: Values) -> str:
        """An expression for the values of a list or a file, in the stored shape."""

    def fill(self, placed: ReproOperand) -> list[str]:
        """Statements that write the values into an array of the stored shape, and then broadcast it."""
        name, values, shape = placed.name, placed.values, placed.operand.shape
        lines = []
        if values is not None:
            assign = self.assign_common if values.common else self.assign_elements
            lines = [
                assign.format(name, values.common or self._elements(placed, values)),
                *placed.exceptions(),
            ]
        if shape != placed.stored_shape:
            lines.append(f"{name} = {self.broadcast.format(name, shape)}")
        return lines

    def settings(self, operands: list[Operand]) -> list[str]:
        return []

    def wait(self, result: str) -> list[str]:
        """Statements that wait until the call has ended on the device."""
        return [self.synchronize] if self.device == "cuda" else []

    def gradients(self, call: str, leaves: list[str], grad_out: str, results: list[str]) -> list[str]:
        raise NotImplementedError


class Torch(Dialect):
    module = "torch"
    helper = """\
def read(file, dtype, device):
    with open(os.path.join(os.path.dirname(__file__), file), "rb") as stream:
        return torch.frombuffer(bytearray(stream.read()), dtype=dtype).to(device, copy=True)"""
    fill_new_array = """\
is_real = not torch.compiler.is_compiling() and type(array) is torch.Tensor
if is_real and array.is_floating_point() and array.layout == torch.strided and not array.is_meta:
    array.untyped_storage().fill_(byte)"""
    fill_shared_memory = """\
gpu, fill = torch.cuda.get_device_properties(), torch.cuda._compile_kernel(source, "fill")
count = gpu.shared_memory_per_block_optin
fill.set_shared_memory_config(count)
fill((gpu.multi_processor_count, 1, 1), (512, 1, 1), [byte, count], shared_mem=count)"""
    synchronize = "torch.cuda.synchronize()"
    doubles = "{0}.detach().to(torch.float64, copy=True).flatten()"
    copy = "{0}.clone()"
    first_true = "{0}.byte().argmax().item()"
    array_of_bytes: ClassVar = {
        "cpu": "torch.frombuffer({0}, dtype=torch.uint8)",
        "cuda": 'torch.as_tensor({0}, device="cuda")',
    }
    writable = "{0}.detach().copy_({0})"
    broadcast = "{0}.expand({1})"
    assign_common = "{0}.fill_({1})"
    assign_elements = "{0}.copy_({1})"

    def dtype(self, name: str) -> str:
        return f"torch.{dtype_named(name).long_name}"

    def _kind(self, dtype: str) -> str:
        return f'dtype={dtype}, device="{self.device}"'

    def _full(self, shape: tuple[int, ...], value: str, operand: Operand) -> str:
        return f"torch.full({shape}, {value}, {self._kind(self.dtype(operand.dtype))})"

    def _elements(self, placed: ReproOperand, values: Values) -> str:
        dtype = self.dtype(placed.operand.dtype)
        if values.listed:
            flat = f"torch.tensor([{filled(values.listed)}], {self._kind(dtype)})"
        else:
            flat = f'read({literal(values.file)}, {dtype}, "{self.device}")'
        if values.is_transposed:
            return f"{flat}.view({placed.stored_shape[::-1]}).t()"
        return f"{flat}.view({placed.stored_shape})"

    def make(self, placed: ReproOperand) -> list[str]:
        operand, values = placed.operand, placed.values or Values(placed.garbage)
        if placed.is_dense and values.common:
            return [
                f"{placed.name} = {self._full(operand.shape, values.common, operand)}",
                *placed.exceptions(),
            ]
        if placed.is_dense and not values.is_transposed:
            return [f"{placed.name} = {self._elements(placed, values)}"]
        return [
            f"{placed.name} = {self._full((placed.offset + operand.span,), placed.garbage, operand)}",
            f"{placed.name} = {placed.name}{self._strided(placed, placed.stored_shape)}",
            *self.fill(placed),
        ]

    @staticmethod
    def _strided(placed: ReproOperand, shape: tuple[int, ...]) -> str:
        offset = f", storage_offset={placed.offset}" if placed.offset else ""
        return f".as_strided({shape}, {placed.operand.strides}{offset})"

    def zeros(self, operand: Operand) -> str:
        kind = self._kind(self.dtype(operand.dtype))
        if list(operand.dim_order) == sorted(operand.dim_order):
            return f"torch.zeros({operand.shape}, {kind})"
        return f"torch.empty_permuted({operand.shape}, {operand.dim_order}, {kind}).zero_()"

    def memory(self, size: int, byte: str) -> str:
        return f"torch.full(({size},), {byte}, {self._kind('torch.uint8')})"

    def view(self, memory: str, start: int, placed: ReproOperand, shape: tuple[int, ...]) -> str:
        # Through DLPack, its storage begins behind the guard band, and the storage offset is the case's.
        storage = f"torch.from_dlpack({memory}[{start}:{start + placed.bytes}])"
        return f"{storage}.view({self.dtype(placed.operand.dtype)}){self._strided(placed, shape)}"

    def gradients(self, call: str, leaves: list[str], grad_out: str, results: list[str]) -> list[str]:
        arguments = f"output, [{', '.join(leaves)}], {grad_out}, materialize_grads=True"
        return [
            "torch.autograd.set_multithreading_enabled(False)  # as in the search",
            *(f"{leaf}.requires_grad_()" for leaf in leaves),
            *call.split("\n"),
            f"[{', '.join(results)}] = torch.autograd.grad({arguments})",
        ]


class NumPy(Dialect):
    module = "np"
    helper = '''\
def aligned(size, byte=0xFF):
    """Bytes that begin at a multiple of 256."""
    memory = np.full(size + 256, byte, np.uint8)
    return memory[-memory.ctypes.data % 256 :][:size]'''
    fill_new_array = """\
if "float" in array.dtype.name:
    ctypes.memset(array.ctypes.data, byte, array.nbytes)"""
    doubles = "np.array({0}, np.float64).ravel()"
    array_of_bytes: ClassVar = {"cpu": "np.frombuffer({0}, np.uint8)", "cuda": "cupy.asarray({0})"}
    broadcast = "np.lib.stride_tricks.as_strided({0}, {1}, {0}.strides)"

    def dtype(self, name: str) -> str:
        dtype = dtype_named(name)
        return f"{'np' if dtype.in_numpy else 'ml_dtypes'}.{'bool_' if name == 'bool' else dtype.long_name}"

    def _elements(self, placed: ReproOperand, values: Values) -> str:
        dtype = self.dtype(placed.operand.dtype)
        flat = f"np.array([{filled(values.listed)}], {dtype})"
        if values.file:
            flat = f"np.fromfile(os.path.join(os.path.dirname(__file__), {literal(values.file)}), {dtype})"
        order = ', order="F"' if values.is_transposed else ""
        return f"{flat}.reshape({placed.stored_shape}{order})"

    def make(self, placed: ReproOperand) -> list[str]:
        view = self.view(self.memory(placed.bytes, ""), 0, placed, placed.stored_shape)
        return [f"{placed.name} = {view}", *self.fill(placed)]

    def zeros(self, operand: Operand) -> str:
        return f"{self.module}.zeros({operand.shape}, {self.dtype(operand.dtype)})"

    def memory(self, size: int, byte: str) -> str:
        return f"aligned({size}, {byte})" if byte else f"aligned({size})"

    @staticmethod
    def _byte_strides(operand: Operand) -> tuple[int, ...]:
        return tuple(stride * operand.item_size for stride in operand.strides)

    def view(self, memory: str, start: int, placed: ReproOperand, shape: tuple[int, ...]) -> str:
        operand = placed.operand
        start += placed.offset * operand.item_size
        layout = f", offset={start}" if start else ""
        layout += "" if placed.is_dense else f", strides={self._byte_strides(operand)}"
        return f"np.ndarray({shape}, {self.dtype(operand.dtype)}, {memory}{layout})"


class CuPy(NumPy):
    module = "cupy"
    fill_new_array = """\
if array.dtype.kind == "f":
    array.data.memset_async(byte, array.nbytes)"""
    fill_shared_memory = """\
gpu, fill = cupy.cuda.Device().attributes, cupy.RawKernel(source, "fill")
count = fill.max_dynamic_shared_size_bytes = gpu["MaxSharedMemoryPerBlockOptin"]
fill((gpu["MultiProcessorCount"],), (512,), (np.int32(byte), np.int32(count)), shared_mem=count)"""
    synchronize = "cupy.cuda.runtime.deviceSynchronize()"
    doubles = "np.array({0}.get(), np.float64).ravel()"
    broadcast = "cupy.lib.stride_tricks.as_strided({0}, {1}, {0}.strides)"

    def _elements(self, placed: ReproOperand, values: Values) -> str:
        return f"cupy.asarray({super()._elements(placed, values)})"

    def memory(self, size: int, byte: str) -> str:
        return f"cupy.full({size}, {byte or '0xFF'}, np.uint8)"

    def view(self, memory: str, start: int, placed: ReproOperand, shape: tuple[int, ...]) -> str:
        operand = placed.operand
        start += placed.offset * operand.item_size
        address = f"{memory}.data + {start}" if start else f"{memory}.data"
        return f"cupy.ndarray({shape}, {self.dtype(operand.dtype)}, {address}, {self._byte_strides(operand)})"


class Jax(NumPy):
    module = "jax"
    synchronize = "(jax.numpy.zeros(1) + 1).block_until_ready()"

    def make(self, placed: ReproOperand) -> list[str]:
        name, operand, values = placed.name, placed.operand, placed.values or Values(placed.garbage)
        full = f"np.full({placed.stored_shape}, {values.common}, {self.dtype(operand.dtype)})"
        whole = name if placed.stored_shape == operand.shape else f"np.broadcast_to({name}, {operand.shape})"
        return [
            f"{name} = {full if values.common else self._elements(placed, values)}",
            *placed.exceptions(),
            f'{name} = jax.device_put({whole}, jax.devices("{self.device}")[0])',
        ]

    def zeros(self, operand: Operand) -> str:
        return f"jax.numpy.zeros({operand.shape}, {self.dtype(operand.dtype)})"

    def memory(self, size: int, byte: str) -> str:
        raise Unsupported("a program cannot lay out the memory of jax arrays")

    def settings(self, operands: list[Operand]) -> list[str]:
        return [
            f'jax.config.update("jax_enable_x64", {any(each.dtype == "f64" for each in operands)})',
            f'jax.config.update("jax_default_device", jax.devices("{self.device}")[0])',
        ]

    def wait(self, result: str) -> list[str]:
        return [f"jax.block_until_ready({result})"]

    def gradients(self, call: str, leaves: list[str], grad_out: str, results: list[str]) -> list[str]:
        return [
            f"def forward({', '.join(leaves)}):",
            *(f"    {line}" for line in call.split("\n")),
            "    return output",
            f"output, pull_back = jax.vjp(forward, {', '.join(leaves)})",
            f"[{', '.join(results)}] = pull_back({grad_out})",
        ]


DIALECTS: dict[str, type[Dialect]] = {"torch": Torch, "numpy": NumPy, "cupy": CuPy, "jax": Jax}
