"""Functions that are right only as the first call of a process."""

import pytest
from repros import Repro

CACHE_BY_SHAPE = """
    weights = {}

    @ulpfuzz.target("rms_norm", dtypes=["f32"])
    def norm(x, weight, eps):
        weight = weights.setdefault(weight.shape, weight.copy())
        wide = x.astype(np.float64)
        return (wide / np.sqrt((wide**2).mean(-1, keepdims=True) + eps) * weight).astype(x.dtype)
"""

CACHE_BY_POINTER = """
    results = {}

    @ulpfuzz.target("softmax", dtypes=["f32"])
    def softmax(x):
        powers = np.exp(x - x.max(-1, keepdims=True).astype(np.float64))
        result = (powers / powers.sum(-1, keepdims=True)).astype(x.dtype)
        return results.setdefault((x.ctypes.data, x.shape), result)
"""

UNCLEARED_WORKSPACE = """
    workspaces = {}

    @ulpfuzz.target("relu", dtypes=["f32"])
    def relu(x):
        total = workspaces.setdefault(x.shape, np.zeros_like(x))
        total += np.maximum(x, 0)
        return total
"""

SIZED_BY_FIRST_CALL = """
    buffers = {}

    @ulpfuzz.target("relu", dtypes=["f32"])
    def relu(x):
        buffer = buffers.setdefault(x.dtype, np.zeros(x.size, x.dtype))
        return np.maximum(x, 0, out=buffer[: x.size].reshape(x.shape))
"""

RESULT_SIZED_BY_FIRST_CALL = """
    buffers = {}

    @ulpfuzz.target("relu", dtypes=["f32"])
    def relu(x):
        rows, cols = buffers.setdefault(x.dtype, x.shape)
        return np.maximum(x, 0)[:rows, :cols]
"""

COUNTER = """
    calls = [0]

    @ulpfuzz.target("relu", dtypes=["f32"])
    def relu(x):
        calls[0] += 1
        return np.maximum(x, 0) + (calls[0] > 300)
"""

# Each with the number of earlier calls that it needs, and an edit that mends it.
KINDS = {
    "by_shape": (CACHE_BY_SHAPE, 1, ("weights.setdefault", "{}.setdefault")),
    "uncleared": (UNCLEARED_WORKSPACE, 1, ("total +=", "total[...] =")),
    "first_size": (SIZED_BY_FIRST_CALL, 1, ("buffers.setdefault", "{}.setdefault")),
    "first_shape": (RESULT_SIZED_BY_FIRST_CALL, 1, ("buffers.setdefault", "{}.setdefault")),
    "counter": (COUNTER, 300, ("calls[0] += 1", "calls[0] = 1")),
}


@pytest.mark.parametrize("kind", KINDS)
def test_state_is_a_defect_with_a_repro_of_the_fewest_calls(ulp, kind):
    text, earlier_calls, mend = KINDS[kind]
    limits = ("--runs=200", "--seed=1", "--dims=rows=1:4,cols=1:4", "--stop-at-defect")
    search = ulp("fuzz", ulp.write("k.py", text), *limits, "--json")
    assert search.status == 1, search.err
    path = search.json()["findings"][0]["path"]
    replay = ulp("replay", path, "--repro=repro", "--json")
    assert replay.json()["results"][0]["status"] == "still fails"
    assert [each["times"] for each in replay.json()["findings"][0]["earlier_calls"]] == [earlier_calls]

    repro = Repro(ulp.path / "repro/repro.py")
    assert repro.shows_bug()
    assert repro.is_mended_by(*mend)
    if kind == "by_shape":
        ulp.write("k.py", text.replace(*mend))
        mended = ulp("replay", "ulpfuzz-out")
        assert (mended.status, "fixed: " in mended.out) == (0, True), mended.out + mended.err


def test_a_cache_by_pointer_is_minimised_to_two_small_calls(ulp):
    ulp(
        "fuzz",
        ulp.write("k.py", CACHE_BY_POINTER),
        "--runs=400",
        "--seed=1",
        "--dims=rows=2:4,cols=2:4",
        "--stop-at-defect",
    )
    result = ulp("minimize", "ulpfuzz-out", "--json").json()
    [earlier] = result["earlier_calls"]
    assert result["dims"] == earlier["case"]["dims"] == {"rows": 1, "cols": 2}
    assert result["verified"] and result["passing"]["verified"]
    assert result["explanation"] == "fails only after 1 earlier call"
