// Users' CUDA files, compiled on this machine.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/campaigns.hpp"
#include "tests/support/examples.hpp"

namespace ulpfuzz::test {
namespace {

// All are right but for the last, whose grid has room for only 65,535 rows.
constexpr std::string_view kKernelsWithHabits = R"(
#include <cuda_fp16.h>
#include <cstdio>
#include <ulpfuzz/kernel.hpp>
using ulpfuzz::api::Kernel;
using ulpfuzz::api::KernelCall;

__device__ float scratch[1 << 20];

__global__ void to_scratch(const float* x, long count) {
  const long i = blockIdx.x * 256L + threadIdx.x;
  if (i < count) scratch[i] = x[i];
}
__global__ void add_relu_of_scratch(float* out, long count) {
  const long i = blockIdx.x * 256L + threadIdx.x;
  if (i < count) out[i] += scratch[i] < 0 ? 0 : scratch[i];
}
template <class T>
__global__ void relu(const T* x, T* out, long cols) {
  for (long i = threadIdx.x; i < cols; i += blockDim.x) {
    const long at = (blockIdx.x + long(blockIdx.y)) * cols + i;
    out[at] = float(x[at]) < 0 ? T(0.0f) : x[at];
  }
}

const Kernel kDefaultStream({
    .name = "sound.default_stream", .op = "relu",
    .limits = {{.dim = "rows", .high = 1024}, {.dim = "cols", .high = 1024}},
    .launch = [](const KernelCall& call) {
      const long count = call.elements("x");
      cudaMemsetAsync(call.data<void>("out"), 0, count * sizeof(float));
      to_scratch<<<(count + 255) / 256, 256>>>(call.data<float>("x"), count);
      add_relu_of_scratch<<<(count + 255) / 256, 256, 0, call.stream()>>>(call.data<float>("out"), count);
    }});
const Kernel kOwnStream({
    .name = "sound.own_stream", .op = "relu",
    .launch = [](const KernelCall& call) {
      static cudaStream_t stream = nullptr;
      if (stream == nullptr) cudaStreamCreate(&stream);
      relu<<<call.dim("rows"), 128, 0, stream>>>(call.data<float>("x"), call.data<float>("out"), call.dim("cols"));
    }});
const Kernel kGivenStream({
    .name = "sound.given_stream", .op = "relu", .dtypes = {"f16"}, .reentrant = true,
    .launch = [](const KernelCall& call) {
      relu<<<call.dim("rows"), 128, 0, call.stream()>>>(call.data<__half>("x"), call.data<__half>("out"), call.dim("cols"));
    }});
const Kernel kTallGrid({
    .name = "faulty.grid", .op = "relu",
    .launch = [](const KernelCall& call) {
      relu<<<dim3(1, call.dim("rows")), 128>>>(call.data<float>("x"), call.data<float>("out"), call.dim("cols"));
    }});

int main() { std::puts("the author's own test"); }
)";

TEST_F(Gpu, TheExamplesBugBecomesAReproAndItsFixPasses) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  const std::string search = "ulpfuzz fuzz --json --seed 1 --runs 3000 " + example_word("cuda/softmax.cu");
  const Ran found = with_own_cache(scratch, search);
  ASSERT_EQ(found.status, 1) << found.err;
  const Ran ran = with_own_cache(
      scratch, "ulpfuzz minimize --json \"$(ls ulpfuzz-out/findings/*.nonfinite.* | head -n 1)\"");
  ASSERT_EQ(ran.status, 1) << ran.err;
  EXPECT_EQ(ran.json().at("dims"), (Json{{"rows", 1}, {"cols", 5}}));
  expect_working_repros(ran.json());

  const Ran fixed = with_own_cache(scratch, search + " --out fixed --compiler-flags=-DFIXED");
  EXPECT_EQ(fixed.status, 0) << fixed.out << fixed.err;
}

TEST_F(Gpu, AUsersStreamsAndGlobalsGiveNoFindingButARefusedGridDoes) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  scratch.write("habits.cu", kKernelsWithHabits);
  const Ran search = with_own_cache(scratch, "ulpfuzz fuzz --json --seed 1 --runs 6000 'habits.cu::sound.*'");
  ASSERT_EQ(search.status, 0) << search.out << search.err;
  const Json results = search.json();
  EXPECT_EQ(results.at("findings"), Json::array());
  for (const Json& target : results.at("targets")) EXPECT_GT(target.at("cases"), 100) << target;

  EXPECT_EQ(with_own_cache(scratch, "ulpfuzz check habits.cu::grid --dims rows=65535,cols=2").status, 0);
  const Ran tall =
      with_own_cache(scratch, "ulpfuzz check habits.cu::grid --dims rows=65536,cols=2 --repro tall");
  EXPECT_EQ(tall.status, 1) << tall.err;
  EXPECT_THAT(tall.out, testing::HasSubstr("is its grid"));
  const Ran repro = scratch.run_repro("tall/repro.cu");
  EXPECT_EQ(repro.status, 1) << repro.err;
  EXPECT_THAT(repro.out, testing::HasSubstr("is its grid"));
}

}  // namespace
}  // namespace ulpfuzz::test
