// Cases with real axes, with listed strides, or with an output in an input's memory.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "check/checker.hpp"
#include "core/layout_of_strides.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/mutation.hpp"
#include "kernels/runtime/catalog.hpp"
#include "reference/op/real_axes.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

TEST(RealAxes, TheLongestTakesUpAChangeOfItsDim) {
  Case test_case = parse_case(R"({"target": "cpu.softmax", "axes": ["rows=2", "cols=5", "rows=7"]})");
  EXPECT_EQ(test_case.dim("rows"), 14);
  const auto shape_at = [&](Index rows) {
    test_case.dim("rows") = rows;
    return real_geometry(find_op("softmax"), test_case, 0).shape;
  };
  EXPECT_EQ(shape_at(100), (Axes{2, 5, 50}));
  EXPECT_EQ(shape_at(9), (Axes{1, 5, 9}));
  EXPECT_EQ(shape_at(0), (Axes{2, 5, 0}));
}

TEST(RealAxes, EveryViewOfAnOperandFindsAnElementAtTheSamePlace) {
  Target target = find_target("cpu.layer_norm");
  target.limits.axes = {.ranks = {1, 2, 3, 4, 5}, .any_place = true, .several = true};
  const Harness harness(target);
  const Op& op = harness.op();
  Random random(1);
  std::set<std::pair<std::size_t, bool>> kinds;
  Case test_case = harness.default_case();
  for (int done = 0; done < 600; ++done) {
    test_case = done % 2 == 0 ? draw_case(harness, SizeClass::tiny, random)
                              : mutate_case(harness, test_case, SizeClass::tiny, random);
    ASSERT_EQ(case_from_json(to_json(test_case)).axes, test_case.axes);
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      const Placement placement = harness.placements(test_case)[operand];
      const Index count = element_count(placement.geometry.shape);
      if (count == 0 || placement.access == Access::absent) continue;
      const Index position = random.between(0, count - 1);
      const Axes real =
          real_coordinates(op, test_case, operand, coordinates_at(placement.geometry.shape, position));
      const Geometry& memory = placement.in_memory();
      ASSERT_EQ(placement.as_passed().offset_of(real),
                memory.offset_of(coordinates_at(memory.shape, position)))
          << to_json(test_case);
      kinds.emplace(test_case.axes.size(), placement.scattered.has_value());
    }
  }
  EXPECT_THAT(kinds, testing::IsSupersetOf(std::vector<std::pair<std::size_t, bool>>{
                         {0, false}, {1, false}, {3, false}, {3, true}, {5, true}}));
}

TEST(LayoutOfStrides, GivesThemExactlyOrNothingIfTheAxesOverlap) {
  for (const Geometry& real : {Geometry{{4, 3, 1, 1}, {3, 1, 3, 3}}, Geometry{{2, 3, 4}, {1, 0, 7}},
                               Geometry{{2, 2, 2, 2, 2}, {500, 101, 23, 7, 2}}, Geometry{{1, 5}, {1, 1}}})
    EXPECT_EQ(lay_out(real.shape, layout_of_strides(real, 0).value()).strides, real.strides);
  EXPECT_EQ(layout_of_strides({{1, 5, 7}, {kAnyStride, 1, 5}}, 3),
            (Layout{.order = Order::col, .offset = 3}));
  EXPECT_EQ(layout_of_strides({{5, 3}, {1, 1}}, 0), std::nullopt);
}

TEST(InPlace, BothArenasShowTheBugOnlyInPlace) {
  Checker held;
  Checker resident({.device = DeviceKind::cpu, .from_bytes = 0, .tile_bytes = 1024});
  for (Checker* checker : {&held, &resident}) {
    const auto has_defect = [&](const std::string& target, const std::string& memory_of) {
      const Case test_case = case_from_json({{"target", target},
                                             {"layout", {{"pad", 3}}},
                                             {"operands", {{"out", {{"memory_of", memory_of}}}}}});
      const Outcome outcome = checker->check(harness_for(target), test_case, Effort::thorough);
      EXPECT_EQ(outcome.status, Status::judged);
      return outcome.has_defect();
    };
    EXPECT_FALSE(has_defect("cpu.rope", "x"));
    EXPECT_FALSE(has_defect("planted.cpu.rope.rereads_input", ""));
    EXPECT_TRUE(has_defect("planted.cpu.rope.rereads_input", "x"));
  }
}

TEST(InPlace, AStrayWriteOfAUsersKernelGetsARepro) {
  const Scratch scratch;
  scratch.write("copy.cpp", R"(#include <ulpfuzz/kernel.hpp>
const ulpfuzz::api::Kernel kRelu({.op = "relu", .in_place = {"out=x"}, .launch = [](const auto& call) {
  const float* x = call.template data<float>("x");
  float* out = call.template data<float>("out");
  const auto count = call.dim("rows") * call.dim("cols");
  for (long i = 0; i < count; ++i) out[i] = x[i] < 0 ? 0 : x[i];
  if (out == x) out[count] = 0;
}});
)");
  EXPECT_EQ(scratch.ulpfuzz("check copy.cpp").status, 0);
  const Ran check = scratch.ulpfuzz("check copy.cpp --in-place out=x --repro r --json");
  ASSERT_EQ(check.status, 1) << check.err;
  EXPECT_THAT(check.out, HasSubstr("it writes outside out"));
  const Ran repro = scratch.run_repro(check.json().at("repro").get<std::string>());
  EXPECT_EQ(repro.status, 1) << repro.err;
}

TEST(InPlace, ATargetThatDoesNotDeclareItRefusesIt) {
  const Case test_case = parse_case(R"({"target": "libm.exp", "operands": {"out": {"memory_of": "x"}}})");
  EXPECT_THAT(harness_for("libm.exp").refusal(test_case).value_or(""), HasSubstr("does not declare"));
}

}  // namespace
}  // namespace ulpfuzz::test
