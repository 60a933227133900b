#include <gtest/gtest.h>
#include <sys/mman.h>

#include <set>

#include "kernels/planted/elementwise_call.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/support/planted_bugs.hpp"

namespace ulpfuzz::test {
namespace {

class Planted : public testing::TestWithParam<PlantedBug> {};

TEST_P(Planted, IsFoundAndReplays) { expect_found(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Cpu, Planted, testing::ValuesIn(planted_bugs("cpu")), test_name);

TEST(PlantedBugs, TheTableHasEveryOneOnEachDevice) {
  int devices = 0;
  for (const ModuleStatus* module : all_modules()) {
    if (!module->family.starts_with("planted.") || !module->problem.empty()) continue;
    std::set<std::string> built;
    for (const Target& target : module->targets) {
      if (!target.op.starts_with("pipeline.")) built.insert(target.name);
    }
    if (built.empty()) continue;
    std::set<std::string> listed{module->family + "." + kNeedsAGiant};
    for (const PlantedBug& bug : planted_bugs(module->family.substr(module->family.find('.') + 1)))
      listed.insert(bug.target);
    EXPECT_EQ(built, listed);
    ++devices;
  }
  EXPECT_GT(devices, 0);
}

// The rows lie far apart in memory that is never touched between them.
TEST(PlantedBugs, The32BitIndexWrapsAtItsOffset) {
  constexpr Index kWrap = Index{1} << 32;
  constexpr std::size_t kBytes = (kWrap + 1) * sizeof(float);
  void* memory =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) GTEST_SKIP() << "this system does not overcommit memory";
  const auto second_row = [memory](Index stride) {
    const api::View x{memory, {2, 1}, {stride, 1}};
    x.at<float>(0) = 1;
    x.at<float>(1) = 2;
    float out[2] = {};
    api::index_32_bit_relu(x, {out, {2, 1}, {1, 1}}, nullptr);
    return out[1];
  };
  EXPECT_EQ(second_row(kWrap - 1), 2);
  EXPECT_EQ(second_row(kWrap), 1);
  munmap(memory, kBytes);
}

// Or the f16 twins would have a second mistake.
TEST(PlantedBugs, HalfKeepsEveryValueAndRoundsTiesToEven) {
  const auto with_bits = [](int bits) {
    api::Half half(0);
    half.bits = static_cast<std::uint16_t>(bits);
    return half.value();
  };
  EXPECT_EQ(with_bits(1), 0x1p-24F);
  EXPECT_EQ(with_bits(0xfbff), -65504);
  EXPECT_EQ(api::Half(65520).value(), INFINITY);
  EXPECT_TRUE(std::isnan(api::Half(NAN).value()));
  for (int bits = 0; bits < 0x7bff; ++bits) {
    ASSERT_EQ(api::Half(with_bits(bits)).bits, bits);
    ASSERT_EQ(api::Half((with_bits(bits) + with_bits(bits + 1)) / 2).bits, bits + bits % 2);
  }
}

}  // namespace
}  // namespace ulpfuzz::test
