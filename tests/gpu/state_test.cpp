// CUDA kernels that are right only as the first call of a process.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/campaigns.hpp"
#include "tests/support/examples.hpp"

namespace ulpfuzz::test {
namespace {

// It skips the copy of an input whose address and size it has seen last.
constexpr std::string_view kKernelWithAStaleCopy = R"(
#include <ulpfuzz/kernel.hpp>
using ulpfuzz::api::KernelCall;

__device__ float copy[64 * 64];

__global__ void relu_of_copy(const float* x, float* out, long count, bool is_new) {
  for (long i = threadIdx.x; i < count; i += blockDim.x) {
    if (is_new) copy[i] = x[i];
    out[i] = copy[i] < 0 ? 0 : copy[i];
  }
}

const ulpfuzz::api::Kernel kStale({
    .op = "relu", .dtypes = {"f32"}, .limits = {{.dim = "rows", .high = 64}, {.dim = "cols", .high = 64}},
    .launch = [](const KernelCall& call) {
      static std::pair<const float*, long> last;
      const std::pair<const float*, long> key(call.data<float>("x"), call.elements("x"));
      relu_of_copy<<<1, 128>>>(key.first, call.data<float>("out"), key.second, key != last);
      last = key;
    }});
)";

TEST_F(Gpu, ACopyThatIsKeyedByAddressGetsAReproOfTwoCalls) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  scratch.write("stale.cu", kKernelWithAStaleCopy);
  const Ran found =
      with_own_cache(scratch, "ulpfuzz fuzz stale.cu --seed 1 --runs 2000 --lanes 1 --stop-at-defect");
  ASSERT_EQ(found.status, 1) << found.out << found.err;
  const Ran ran = with_own_cache(
      scratch, "ulpfuzz minimize --json \"$(grep -l earlier_calls ulpfuzz-out/findings/* | head -n 1)\"");
  ASSERT_EQ(ran.status, 1) << ran.err;
  EXPECT_EQ(ran.json().at("explanation"), "fails only after 1 earlier call");
  expect_working_repros(ran.json());
}

}  // namespace
}  // namespace ulpfuzz::test
