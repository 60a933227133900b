"""repro.py for PyTorch targets, on the CPU."""

import builtins
import json
import symtable
from pathlib import Path

import pytest
import torch
from repros import BUG, RIGHT, TROUBLE, Repro, repro_of

from ulpfuzz._function_target import targets_of
from ulpfuzz._loading import declarations_in
from ulpfuzz._repro import write_repro
from ulpfuzz._repro.function_source import quote_builtin

IMPORTS = "import numpy as np\nimport torch\nimport ulpfuzz\n"
SMALL = ("--dims", "rows=5,cols=7")


def test_a_triton_kernel_comes_along_and_the_check_needs_no_numpy(ulp):
    text = """
        import triton
        import triton.language as tl

        BLOCK = 4

        @triton.jit
        def kernel(x, y, count, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(y + at, tl.maximum(tl.load(x + at, at < count), 0), at < count)

        @ulpfuzz.target("relu", arrays="torch", layouts="contiguous")
        def relu(x):
            y = torch.empty_like(x)
            kernel[(x.numel() // BLOCK,)](x, y, x.numel(), BLOCK)
            return y
    """
    repro = repro_of(ulp, ulp.write("k.py", text, IMPORTS), *SMALL, TRITON_INTERPRET="1")
    assert repro.text.startswith("# TRITON_INTERPRET=1 python repro.py\n")
    assert "numpy" not in repro.text
    assert repro.shows_bug(TRITON_INTERPRET="1")
    assert repro.is_mended_by("x.numel() // BLOCK", "triton.cdiv(x.numel(), BLOCK)", TRITON_INTERPRET="1")


def test_a_gradient_is_taken_by_autograd(ulp):
    text = """
        class Softmax(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                y = x.softmax(-1)
                context.save_for_backward(y)
                return y

            @staticmethod
            def backward(context, grad):
                (y,) = context.saved_tensors
                return y * (grad - (grad * y).mean(-1, keepdim=True))

        @ulpfuzz.target("softmax", arrays="torch", backward=True)
        def softmax(x):
            return Softmax.apply(x)
    """
    repro = repro_of(ulp, ulp.write("k.py", text, IMPORTS) + "::softmax.backward", *SMALL)
    assert repro.shows_bug()
    assert repro.is_mended_by(".mean(", ".sum(")


def test_the_gradient_arrives_with_the_strides_that_it_had_in_the_search(ulp):
    text = """
        class Relu(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(x)
                return x.relu()

            @staticmethod
            def backward(context, grad):
                is_packed = grad.stride(0) == grad.shape[1]
                return grad * (context.saved_tensors[0] > 0) + is_packed

        @ulpfuzz.target("relu", arrays="torch", backward=True)
        def relu(x):
            return Relu.apply(x)
    """
    file = ulp.write("k.py", text, IMPORTS) + "::relu.backward"
    assert repro_of(ulp, file, "--dims", "rows=1,cols=7", "--layout", "grad_out=row,pad=8").shows_bug()


def test_a_write_between_elements_is_seen(ulp):
    text = """
        @ulpfuzz.target("relu", arrays="torch")
        def relu(x, out):
            out.as_strided(x.shape, x.stride()).copy_(x.relu())
    """
    repro = repro_of(ulp, ulp.write("k.py", text, IMPORTS), *SMALL, "--layout", "out=row,pad=3,offset=1")
    assert repro.shows_bug() and "as before the call" in repro.out
    assert repro.is_mended_by(".as_strided(x.shape, x.stride())", "")


def test_the_function_gets_the_same_bits_strides_and_offsets(ulp):
    text = """
        @ulpfuzz.target("layer_norm", arrays="torch", dtypes="bf16")
        def spy(x, weight, bias):
            for each in x, weight, bias:
                bits = hash(tuple(each.flatten().view(torch.int16).tolist()))
                print("SEEN", each.shape, each.stride(), each.storage_offset(), each.data_ptr() % 64, bits)
            raise KeyError("seen")
    """
    case = {
        "target": "k.spy",
        "source": str(ulp.path / ulp.write("k.py", text, IMPORTS)),
        "dims": {"rows": 50, "cols": 70},
        "operands": {
            "x": {"layout": {"order": "col", "pad": 2, "offset": 3}, "values": "any_bits"},
            "bias": {"layout": {"broadcast": [0]}},
        },
    }
    (ulp.path / "case.json").write_text(json.dumps(case))
    ran = ulp("replay", "case.json", "--repro", "repro")
    seen = {line for line in ran.err.splitlines() if line.startswith("SEEN")}
    repro = Repro(ulp.path / "repro/repro.py")
    assert repro.shows_bug()
    assert len(seen) == 3 and seen <= set(repro.out.splitlines())


@pytest.mark.parametrize(
    ("body", "status"), [("FAULTS.append(1)", BUG), ("raise KeyError", TROUBLE), ("pass", RIGHT)]
)
def test_only_an_error_that_stays_with_the_gpu_is_a_fault(ulp, monkeypatch, body, status):
    """The core cannot make this case without a GPU, so the request is typed, and the device is a stand-in."""
    text = f"""
        FAULTS = []

        def synchronize():
            if FAULTS:
                raise RuntimeError("CUDA error: misaligned address")

        torch.cuda.synchronize = synchronize

        @ulpfuzz.target("relu", arrays="torch", device="cuda")
        def relu(x):
            {body}
    """
    monkeypatch.setattr("torch.cuda.synchronize", None)  # so that it is put back
    file = ulp.path / ulp.write(f"faults{status}.py", text, IMPORTS)
    x = {
        "name": "x",
        "dtype": 2,
        "shape": [2, 3],
        "strides": [3, 1],
        "offset": 1,
        "values": {"listed": "123456"},
    }
    request = {
        **{"source": str(file), "name": "repro", "title": "", "remarks": [], "attempts": 1, "operand": ""},
        **{"kind": "crash", "symptom": "fault", "summary": "a kernel faults: misaligned address"},
        "modules": "repro_modules",
        "call": {
            "operands": [{**x, "is_read": True, "is_written": False, "memory_of": ""}],
            **{"dims": {}, "axes": [], "attributes": {}, "options": {}},
        },
    }
    answer = write_repro(targets_of(declarations_in(file)[0], "relu")[0], request)
    for copy in answer["copies"]:
        ulp.write(f"repro/{copy['to']}", Path(copy["from"]).read_text(), "")
    repro = Repro(ulp.path / ulp.write("repro/repro.py", answer["source"].replace('"cuda"', '"cpu"'), ""))
    assert repro.run() == status, repro.out


def test_every_built_in_function_is_quoted_with_all_that_it_needs():
    from ulpfuzz._torch_targets.declaring import declarations

    built_in = [each for each in declarations if "_torch_targets" in each.file]
    assert len(built_in) > 100
    for declaration in built_in:
        source = quote_builtin(declaration)
        text = "\n".join(source.imports + source.definitions)
        assert "ulpfuzz" not in text and "from ." not in text and len(text.splitlines()) < 90, text
        defined = {}
        exec(text, defined)
        scopes = symtable.symtable(text, "repro", "exec").get_children()
        for scope in scopes:
            scopes += scope.get_children()
            used = {each.get_name() for each in scope.get_symbols() if each.is_global()}
            assert used <= {*defined, *dir(builtins)}, text
        # In a repro, an operand's variable would hide the function.
        for target in targets_of(declaration, declaration.name, is_builtin=True):
            assert source.name in defined and source.name not in target.op.operands


def test_the_repro_of_a_built_in_target_is_one_short_script(ulp):
    if torch.full((64,), 1e-9, dtype=torch.bfloat16).erf().all():
        pytest.skip("this PyTorch's erf has no fault to show")
    repro = repro_of(ulp, "torch.cpu.erf", "--dtype", "bf16", "--dims", "rows=2,cols=64", "--values", "1e-9")
    assert [each.name for each in repro.path.parent.iterdir()] == ["repro.py"]
    assert "ulpfuzz" not in repro.text and len(repro.text.splitlines()) < 35
    assert repro.shows_bug()
