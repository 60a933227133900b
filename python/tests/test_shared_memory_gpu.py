"""A kernel that reads what an earlier one left in shared memory is found, and its repro shows that."""

import subprocess
import sys

import pytest
import torch

if not torch.cuda.is_available():
    pytest.skip("no GPU", allow_module_level=True)

KERNEL = """
extern "C" __global__ void row_sum(const float* x, float* out, int cols) {
  __shared__ float tile[32];
  double sum = 0;
  for (int first = 0; first < cols; first += 32) {
    const bool is_inside = first + threadIdx.x < cols;
    if (is_inside) tile[threadIdx.x] = x[1LL * blockIdx.x * cols + first + threadIdx.x];
    CLEAR
    __syncthreads();
    for (int slot = 0; slot < 32; ++slot) sum += tile[slot] * (first + slot < cols ? 1.0 : 0.0);
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
"""

FILES = {
    "stale.cu": """
#include <ulpfuzz/kernel.hpp>
KERNEL
const ulpfuzz::api::Kernel kSum({.op = "sum", .launch = [](const ulpfuzz::api::KernelCall& call) {
  row_sum<<<call.dim("rows"), 32>>>(call.data<float>("x"), call.data<float>("out"), call.dim("cols"));
}});
""",
    "with_torch.py": '''
import torch
import ulpfuzz

kernel = torch.cuda._compile_kernel("""KERNEL""", "row_sum")

@ulpfuzz.target("sum", arrays="torch", device="cuda", layouts="contiguous")
def stale(x, out):
    kernel((len(x), 1, 1), (32, 1, 1), [x, out, x.shape[1]])
''',
    "with_cupy.py": '''
import cupy
import ulpfuzz

kernel = cupy.RawKernel("""KERNEL""", "row_sum")

@ulpfuzz.target("sum", arrays="cupy", layouts="contiguous")
def stale(x, out):
    kernel((len(x),), (32,), (x, out, cupy.int32(x.shape[1])))
''',
}


# It leaves the GPU idle most of the time, so the GPU turns to it whenever it can.
NEIGHBOUR = """
import torch
x = torch.ones(1 << 20, device="cuda")
print(flush=True)
while True:
    x.sum().item()
"""


@pytest.fixture
def neighbours():
    started = [subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdout=subprocess.PIPE) for _ in range(2)]
    for each in started:
        each.stdout.readline()
    yield
    for each in started:
        each.kill()
        each.communicate()


@pytest.mark.parametrize("name", FILES)
def test_it_is_found_while_other_processes_use_the_gpu(ulp, name, neighbours):
    if "cupy" in name:
        pytest.importorskip("cupy")
    ulp.write(name, FILES[name].replace("KERNEL", KERNEL.replace("CLEAR", "")), imports="")
    for rows in 1, 64, 500:
        ran = ulp("check", name, "--dims", f"rows={rows},cols=5", "--json")
        assert ran.status == 1, ran.out + ran.err


@pytest.mark.parametrize("name", FILES)
def test_it_is_found_and_gets_a_repro(ulp, name):
    if "cupy" in name:
        pytest.importorskip("cupy")

    def search(clear):
        ulp.write(name, FILES[name].replace("KERNEL", KERNEL.replace("CLEAR", clear)), imports="")
        flags = ["--runs", 200, "--values", "ordinary", "--dims", "rows=1:500,cols=1:100", "--giant-share", 0]
        return ulp("fuzz", name, *flags, "--seed", 1, "--minimize-share", 0, "--json")

    mended = search("else tile[threadIdx.x] = 0;")
    assert mended.status == 0, mended.out + mended.err
    found = search("").json()["findings"]
    (finding,) = [each for each in found if each["symptom"] == "shared-memory"]
    result = ulp("minimize", finding["path"], "--json", "--time", "5s").json()
    assert result["verification"].startswith("verified"), result
    assert "fill_shared_memory(old_output)" in (ulp.path / result["repro"]).read_text()
