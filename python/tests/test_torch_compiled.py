"""The targets that go through torch.compile, on the CPU. Each compilation takes seconds."""

import json

import pytest
import torch
from repros import repro_of

# The second spares each process Inductor's trial builds, which take half a minute.
QUICK = {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_VEC_ISA_OK": "1", "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def graphs(monkeypatch):
    """Those that Dynamo captures. They are run as they are, which saves Inductor's time."""
    captured, real = [], torch.compile

    def backend(graph, _):
        captured.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda f, options, **rest: real(f, backend=backend, **rest))
    return captured


def compiled(function):
    from ulpfuzz._torch_targets.inductor import through_inductor

    return through_inductor(function)


def test_a_generated_kernel_runs_in_place_of_the_eager_one():
    from ulpfuzz._function_target import targets_of
    from ulpfuzz._torch_targets.declaring import declarations

    def settings():
        return torch._dynamo.config.get_config_copy(), torch._inductor.config.compile_threads

    def events(name):
        (declaration,) = [each for each in declarations if each.name == name]
        function, x = targets_of(declaration, name)[0]._function, torch.zeros(3, 5)
        function(x)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            assert function(x).eq(1).all()
        return " ".join(each.name for each in profile.events())

    before = settings()
    with torch._inductor.config.patch({"cpp.vec_isa_ok": True}):
        seen = events("cpu.compiled.exp")
    assert "CompiledFxGraph" in seen and "aten::exp" not in seen
    assert "aten::exp" in events("cpu.exp")
    assert settings() == before


def test_sizes_share_a_graph_and_layouts_do_not(graphs):
    function = compiled(lambda x: x + 1)
    for shape in (4, 4), (3, 70), (9, 2):
        function(torch.ones(shape))
    assert len(graphs) == 1
    function(torch.ones(3, 5).t())
    assert len(graphs) == 2


def test_a_static_target_has_a_graph_of_plain_sizes_for_each_shape(graphs):
    from ulpfuzz._torch_targets.declaring import declarations

    (declaration,) = [each for each in declarations if each.name == "cpu.compiled.silu.static"]
    function = declaration.wrapper(declaration.function)
    for shape in (4, 4), (3, 70), (4, 4):
        function(torch.ones(shape))
    assert [len(graph.graph.find_nodes(op="placeholder")) for graph in graphs] == [1, 1]


def test_it_goes_on_compiling_past_the_limit(graphs):
    function = compiled(lambda x: sum(x.unbind()))
    with torch._dynamo.config.patch(recompile_limit=2):
        assert [function(torch.ones(size)).item() for size in range(2, 7)] == [2, 3, 4, 5, 6]
    assert len(graphs) == 5


def test_it_never_runs_eagerly(graphs):
    with torch._dynamo.config.patch(suppress_errors=True), pytest.raises(torch._dynamo.exc.Unsupported):
        compiled(lambda x: torch._dynamo.graph_break())(torch.ones(2))
    with torch.compiler.set_stance("force_eager"), pytest.raises(NotImplementedError):
        compiled(lambda x: x + 1)(torch.ones(2))


def test_a_gradient_passes_and_its_compilation_is_no_hang(ulp):
    ulp.write("case.json", json.dumps({"target": "torch.cpu.compiled.softmax_backward"}), imports="")
    ran = ulp("replay", "case.json", "--deadline", "1s", "--json", **QUICK)
    assert [each["status"] for each in ran.json()["results"]] == ["passes"], ran.out + ran.err


@pytest.mark.parametrize("variant", ["", ".static"])
def test_a_repro_compiles_too(ulp, variant):
    if torch.full((64,), 1e-9, dtype=torch.bfloat16).erf().all():
        pytest.skip("this PyTorch's erf has no fault to show")
    flags = ["--dtype", "bf16", "--dims", "rows=2,cols=64", "--values", "1e-9"]
    repro = repro_of(ulp, "torch.cpu.compiled.erf" + variant, *flags, **QUICK)
    assert repro.shows_bug(**QUICK, TORCH_LOGS="output_code")
    assert "cpp_fused_erf" in repro.out
