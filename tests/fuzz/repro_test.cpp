#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "fuzz/check/repro_source.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz {
namespace {

using testing::HasSubstr;

TEST(Repro, OfTheRowLimitBuildsAndFails) {
  const test::Scratch scratch;
  const test::Ran check = scratch.ulpfuzz(
      "check planted.cpu.matmul.row_limit --dims m=2097121,n=1,k=1 --values 3 --layout c=offset=1 --repro "
      "'my repro' --json");
  ASSERT_EQ(check.status, 1) << check.err;
  const test::Ran repro = scratch.run_repro(check.json().at("repro").get<std::string>());
  EXPECT_EQ(repro.status, 1) << repro.err;
  EXPECT_EQ(repro.out, "c[0, 2097120, 0]: got 0, expected 9: WRONG\n");
}

// Several outputs, an in-place one, and an absent one.
TEST(Repro, OfBatchNormBuildsAndPassesWhenTheElementIsRight) {
  const Case item = test::parse_case(
      R"({"target": "cpu.batch_norm", "dtype": "f64", "dims": {"n": 2, "c": 1, "h": 1, "w": 1},
      "attributes": {"training": 1, "momentum": 0.25},
      "operands": {"x": {"values": [1, 7], "layout": {"step": 2}}, "running_var": {"values": 2}, "bias": null}})");
  const test::Scratch scratch;
  const Violation claim{.operand = "running_var",
                        .worst = WorstElement{.at = {0}, .expected = 6, .expected_text = "6"}};
  const test::Ran repro = scratch.run_repro(write_repro(item, claim, scratch.path() / "repro"));
  EXPECT_EQ(repro.status, 0) << repro.err;
  EXPECT_THAT(repro.out, HasSubstr("running_var[0]: got 6, expected 6: right"));
}

TEST(Repro, SaysWhyThereIsNone) {
  const test::Scratch scratch;
  EXPECT_THAT(scratch.ulpfuzz("check planted.cpu.pow.exp_log --values x=-2 --values y=2 --repro r").err,
              HasSubstr("gives no source"));
  EXPECT_THAT(scratch.ulpfuzz("check cpu.matmul --repro r").err, HasSubstr("needs a finding"));
}

}  // namespace
}  // namespace ulpfuzz
