"""JAX functions, on the GPU if there is one."""

KERNELS = """
    FEW = {"rows": [1, 5], "cols": [3, 40]}

    @ulpfuzz.target("softmax", arrays="jax", device=DEVICE, dtypes=["f32", "f64"], limits=FEW, backward=True)
    def good(x):
        return jax.nn.softmax(x)

    @ulpfuzz.target("softmax", arrays="jax", device=DEVICE, limits=FEW, backward=True)
    def constant_sum(x):
        e = jax.numpy.exp(x - x.max(-1, keepdims=True))
        return e / jax.lax.stop_gradient(e.sum(-1, keepdims=True))
"""


def test_a_wrong_gradient_of_a_right_function_is_found(ulp):
    device = "cuda" if ulp("check", "cuda.relu").status == 0 else "cpu"
    file = ulp.write("k.py", KERNELS, imports=f"import jax, ulpfuzz\nDEVICE = {device!r}\n")
    runs = 1600 if device == "cuda" else 200  # a GPU's batches are larger
    ran = ulp("fuzz", file, "--runs", runs, "--seed", 1, "--minimize-share", 0, "--json")
    blamed = {each["target"] for each in ran.json()["findings"] if each["severity"] == "defect"}
    assert blamed == {"k.constant_sum.backward"}, ran.out + ran.err
    assert all(each["cases"] > 0 for each in ran.json()["targets"])
