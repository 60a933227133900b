// Users' kernels, from their file to a repro.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "tests/support/campaigns.hpp"
#include "tests/support/examples.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

class OwnKernels : public testing::Test {
 protected:
  Ran run(const std::string& command) const { return with_own_cache(scratch, command); }

  static std::string named(const std::string& name) { return shell_word(ULPFUZZ_OWN_KERNELS "::" + name); }

  Json minimized(const Ran& search) const {
    EXPECT_EQ(search.status, 1) << search.err;
    const Ran ran =
        run("ulpfuzz minimize --json " + search.json().at("findings").at(0).at("path").get<std::string>());
    EXPECT_EQ(ran.status, 1) << ran.err;
    return ran.json();
  }

  Scratch scratch;
};

TEST_F(OwnKernels, GetNoFindingForWhatTheyLeaveOut) {
  const Ran search = run("ulpfuzz fuzz --json --seed 1 --runs 400 " + named("sound.*"));
  ASSERT_EQ(search.status, 0) << search.err << search.out;
  const Json results = search.json();
  for (const Json& target : results.at("targets")) EXPECT_GT(target.at("cases"), 50) << target;
  EXPECT_THAT(run("ulpfuzz check --dims batch=2 " + named("sound.matmul")).err,
              HasSubstr("never asks for batch"));
}

TEST_F(OwnKernels, AreSearchedAndShrunkWithinTheirLimits) {
  EXPECT_THAT(run("ulpfuzz list " + named("tiles")).out, HasSubstr("cols: a multiple of 1,024"));
  const Json result = minimized(run("ulpfuzz fuzz --json --seed 1 --runs 300 " + named("tiles")));
  EXPECT_EQ(result.at("dims"), (Json{{"rows", 1}, {"cols", 5120}}));
  EXPECT_EQ(result.at("verified"), true) << result.at("verification");
  EXPECT_THAT(result.at("explanation").get<std::string>(), HasSubstr("from cols = 5,120"));
}

TEST_F(OwnKernels, AMistakeInHookingOneUpIsNoFinding) {
  for (const auto& [command, cause] :
       {std::pair("fuzz --runs 50 " + named("dtype"), "x as f32, but it is f64"),
        {"check " + named("dim"), "no dim 'n' (valid: rows cols)"},
        {"check " + named("weight"), "never asks for the data of weight"},
        {"check " + named("mask"), "attn_mask, which this case leaves out"}}) {
    const Ran ran = run("ulpfuzz " + command);
    EXPECT_EQ(ran.status, 2) << command;
    EXPECT_THAT(ran.err, HasSubstr(cause));
  }
}

TEST_F(OwnKernels, TheExamplesBugEndsAsAVerifiedRepro) {
  const Json result =
      minimized(run("ulpfuzz fuzz --json --seed 1 --runs 1000 --compiler-flags='-O0 -std=c++17' " +
                    example_word("cpp/softmax.cpp")));
  EXPECT_EQ(result.at("dims"), (Json{{"rows", 1}, {"cols", 5}}));
  expect_working_repros(result);
}

TEST_F(OwnKernels, TheExamplesFixPassesInAProjectThatFindsThePackage) {
  const Ran ran = run("cmake=" + shell_word(ULPFUZZ_CMAKE) + "; \"$cmake\" --install " +
                      shell_word(ULPFUZZ_BUILD_DIR) + R"( --prefix a &&
      mv a 'b c' && "$cmake" -S 'b c/share/ulpfuzz/examples/cmake' -B project -DCMAKE_PREFIX_PATH="$PWD/b c" &&
      "$cmake" --build project && "$(dirname "$cmake")/ctest" --test-dir project --verbose)");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(ran.out, HasSubstr("my_kernels.softmax"));
}

TEST_F(OwnKernels, TheCudaExampleIsListedWithNoGpu) {
  if (run("command -v nvcc").status != 0) GTEST_SKIP() << "no nvcc";
  const Ran ran = run("CUDA_VISIBLE_DEVICES= ulpfuzz list --compiler-flags=-std=c++17 " +
                      example_word("cuda/softmax.cu"));
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_THAT(ran.out, HasSubstr("softmax.softmax (cuda)"));
  EXPECT_THAT(ran.err, testing::Not(HasSubstr("warning")));
}

}  // namespace
}  // namespace ulpfuzz::test
