// `ulpfuzz bench` and `ulpfuzz sweep`, as a user runs them.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "bench/results/sweep_results.hpp"
#include "core/files.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::bench {
namespace {

using testing::HasSubstr;

class Measuring : public testing::Test {
 protected:
  Results bench(const std::string& arguments, int status) const {
    const test::Ran ran = scratch.ulpfuzz("bench --out r.json --repetitions 3 --min-time 1ms " + arguments);
    EXPECT_EQ(ran.status, status) << ran.err;
    return results_from_json(read_json_file(scratch.path() / "r.json"));
  }

  test::Scratch scratch;
};

TEST_F(Measuring, TwoRunsDifferOnlyInTheirTimes) {
  const std::string arguments = "cpu.matmul cpu.softmax libm.exp --shape small --dtype all";
  Results first = bench(arguments, 0);
  Results second = bench(arguments, 0);
  ASSERT_EQ(first.rows.size(), 6);
  EXPECT_EQ(first.environment.facts, second.environment.facts);
  EXPECT_THAT(first.environment.facts, testing::Contains(Setting<std::string>{"cache", "cold"}));
  for (Results* results : {&first, &second}) {
    for (Row& row : results->rows) {
      EXPECT_TRUE(row.can_be_ranked() && row.repeatable) << row.name;
      EXPECT_GT(row.errors.value().mean_ulp, 0);
      EXPECT_LE(row.errors.value().budget_share, 1);
      row.timing.reset();
      row.throughput.reset();
    }
  }
  EXPECT_EQ(first.rows, second.rows);
}

TEST_F(Measuring, TheFileIsGoogleBenchmarksToo) {
  const Results results = bench("libm.exp planted.cpu.matmul.tf32 --shape small", 1);
  const Row& row = results.rows.at(0);
  const Json json = Json::parse(read_file(scratch.path() / "r.json", kLargestJsonFile));
  EXPECT_TRUE(json.at("context").contains("num_cpus"));
  std::vector<std::string> names;
  for (const Json& run : json.at("benchmarks")) {
    names.push_back(run.at("name"));
    EXPECT_EQ(run.at("time_unit"), "us");
    EXPECT_EQ(run.at("cpu_time"), run.at("real_time"));
    if (run.value("aggregate_name", "") != "median") continue;
    EXPECT_NEAR(run.at("real_time").get<double>(), 1e6 * row.timing.value().seconds, 1e-6);
  }
  const std::string name = "libm.exp/small/f32";
  EXPECT_THAT(names, testing::ElementsAre(name, name, name, name + "_mean", name + "_median",
                                          name + "_stddev", name + "_cv"));
}

TEST_F(Measuring, EachKindOfFaultSpoilsOnlyItsOwnRow) {
  const Results results = bench(
      "libm.relu 'planted.cpu.relu.'{illegal_address,endless,skips_tail,past_end,clobbers_input} libm.exp "
      "planted.cpu.{cumsum.drops_carry,sum.missing_barrier} --dims rows=3,cols=4097 --deadline 0.5s",
      1);
  std::vector<std::string> verdicts;
  for (const Row& row : results.rows) {
    verdicts.push_back(row.target.substr(row.target.rfind('.') + 1) + " " + std::string(name_of(row.status)));
    if (row.can_be_ranked()) continue;
    verdicts.back() += " " + row.problems.front().kind;
    EXPECT_FALSE(row.timing) << row.name;
  }
  EXPECT_THAT(verdicts, testing::UnorderedElementsAre(
                            "relu ok", "exp ok", "illegal_address failed crash", "endless failed hang",
                            "skips_tail wrong memory", "past_end wrong memory", "clobbers_input wrong memory",
                            "drops_carry wrong wrong", "missing_barrier wrong nondeterministic"));
}

TEST_F(Measuring, TheErrorByRowShowsWhereAGridEnds) {
  scratch.write("my rows.json",
                R"({"target": "planted.cpu.matmul.row_limit", "dims": {"m": "2.2M", "n": 1, "k": 1}})");
  const Row row = bench("'my rows.json'", 1).rows.at(0);
  EXPECT_EQ(row.name, "planted.cpu.matmul.row_limit/my rows/f32");
  Index bad = 0;
  for (const RowBucket& bucket : row.errors.value().by_row) {
    EXPECT_EQ(bucket.bad_elements > 0, bucket.first_row + 2'200'000 / kMostRowBuckets > Index{65535} * 32);
    bad += bucket.bad_elements;
  }
  EXPECT_EQ(bad, 2'200'000 - 65535 * 32);
}

TEST_F(Measuring, TheFilterIsGoogleBenchmarks) {
  EXPECT_EQ(
      scratch.ulpfuzz("bench 'libm.*' --benchmark_list_tests --benchmark_filter='(sin|cos)/tall/f32$'").out,
      "libm.cos/tall/f32\nlibm.sin/tall/f32\n");
  EXPECT_EQ(scratch.ulpfuzz("bench libm.exp --list --filter=-a").out, "libm.exp/wide/f32\n");
}

TEST_F(Measuring, AValueMayBeginWithADash) {
  EXPECT_EQ(scratch.ulpfuzz("bench libm.exp --list --filter -a").out, "libm.exp/wide/f32\n");
  const test::Ran ran = scratch.ulpfuzz("sweep libm.exp --dtype all --range -inf:-0x1.fffffep127 --json");
  EXPECT_EQ(sweep_results_from_json(ran.json()).sweeps.at(0).inputs, 2);
}

TEST_F(Measuring, GoogleBenchmarksFormatsAndCountsOfCallsAreTaken) {
  const test::Ran ran = scratch.ulpfuzz(
      "bench libm.exp --shape small --benchmark_min_time=7x --benchmark_repetitions=2 "
      "--benchmark_format=json "
      "--benchmark_out=g.json --benchmark_out_format=json");
  const Results results = results_from_json(read_json_file(scratch.path() / "g.json"));
  EXPECT_EQ(results_from_json(ran.json()), results);
  EXPECT_EQ(results.rows.at(0).timing.value().iterations, 7);
}

TEST_F(Measuring, SeveralDtypesAreAListUnlessOneRepeats) {
  const std::string list = "bench cpu.matmul libm.exp --list --shape small --dtype ";
  EXPECT_EQ(scratch.ulpfuzz(list + "f32,f64").out,
            "libm.exp/small/f32\nlibm.exp/small/f64\ncpu.matmul/small/f32\ncpu.matmul/small/f64\n");
  EXPECT_EQ(scratch.ulpfuzz(list + "f16,f16,f32").out, "cpu.matmul/small/f16,f16,f32\n");
}

TEST_F(Measuring, ATargetThatLacksTheShapeIsNamed) {
  EXPECT_THAT(scratch.ulpfuzz("bench cpu.matmul libm.exp --list --shape deep").err, HasSubstr("libm.exp"));
}

TEST_F(Measuring, TheFileIsWrittenThroughALinkAndThoughPrintingFails) {
  std::filesystem::create_symlink("later/r.json", scratch.path() / "link.json");
  const test::Ran ran = scratch.ulpfuzz("bench libm.exp --shape small --json --out link.json > /dev/full");
  EXPECT_NE(ran.status, 0);
  EXPECT_EQ(results_from_json(read_json_file(scratch.path() / "later/r.json")).rows.size(), 1);
}

TEST_F(Measuring, OnTheCpuManyTargetsGetOnlyTheQuickShapes) {
  const auto rows = [&](const std::string& arguments) {
    return scratch.ulpfuzz("bench --list " + arguments).out;
  };
  EXPECT_THAT(rows("'cpu.*' 'libm.*'"),
              testing::AllOf(HasSubstr("cpu.matmul/square/"), testing::Not(HasSubstr("/tall/"))));
  EXPECT_THAT(rows("cpu.softmax"), HasSubstr("/tall/"));
  EXPECT_THAT(rows("'cpu.*' --shape all"), HasSubstr("cpu.matmul/transformer/"));
}

TEST_F(Measuring, BadInputGetsItsCauseAndKeepsTheOldFile) {
  scratch.write("old.json", "kept");
  scratch.write("case.json", R"({"target": "libm.exp"})");
  std::filesystem::create_symlink("loop", scratch.path() / "loop");
  const std::pair<std::string, const char*> runs[] = {
      {"bench libm.exp --out loop", "--out: cannot write"},
      {"bench libm.exp --out " + std::string(300, 'a'), "too long"},
      {"bench libm.exp --out -", "--json prints"},
      {"bench libm.exp --out --json", "--out needs a value"},
      {"bench libm.exp --dims ''", "is empty"},
      {"bench libm.exp --min-time 0x", "--min-time"},
      {"bench libm.exp --benchmark_out_format=csv", "unknown format"},
      {"bench libm.exp --shape sqare", "did you mean 'square'"},
      {"bench libm.exp --dims m=4", "unknown dim"},
      {"bench libm.exp --filter '('", "not a regular expression"},
      {"bench libm.exp --filter nothing", "matches no row"},
      {"bench libm.exp --repetitions 0", "--repetitions"},
      {"bench libm.exp --cache hot", "--cache"},
      {"bench libm.exp --shape small --dtype f16 --out old.json", "nothing was measured"},
      {"bench libm.exp --out .", "not a plain file"},
      {"bench case.json --out case.json", "also a case"},
      {"bench case.json --dtype f64", "measured as it is"},
      {"bench pipeline.cpu.mlp", "many calls"},
      {"sweep cpu.softmax", "not a function of one number"},
      {"sweep libm.exp --dtype f64", "too many values"},
      {"sweep libm.exp --dtype f16", "takes only f32, f64"},
      {"sweep libm.exp --range 2:1 --out old.json", "2 is above 1"}};
  for (const auto& [arguments, cause] : runs) {
    const test::Ran ran = scratch.ulpfuzz(arguments);
    EXPECT_EQ(ran.status, 2) << arguments;
    EXPECT_THAT(ran.err, HasSubstr(cause));
  }
  EXPECT_EQ(read_file(scratch.path() / "old.json", 100), "kept");
}

TEST_F(Measuring, ASweepGoesOnAfterACrashAndAHang) {
  const test::Ran ran = scratch.ulpfuzz(
      "sweep planted.cpu.relu.{illegal_address,endless,clobbers_input} libm.sqrt --dtype f32 --range "
      "-0x1.02p0:-1 "
      "--deadline 0.5s --json --out s.json");
  EXPECT_EQ(ran.status, 1) << ran.err;
  const SweepResults results = sweep_results_from_json(read_json_file(scratch.path() / "s.json"));
  EXPECT_EQ(sweep_results_from_json(ran.json()), results);
  using enum RowStatus;
  std::vector<RowStatus> statuses;
  for (const Sweep& sweep : results.sweeps) statuses.push_back(sweep.status);
  EXPECT_THAT(statuses, testing::ElementsAre(failed, failed, wrong, ok));
  EXPECT_EQ(results.sweeps.back().inputs, 65537);
}

TEST_F(Measuring, AFileThatIsNotWholeOrNotOursIsRefusedWithTheCause) {
  const Results results = bench("libm.exp --shape small", 0);
  const std::string whole = read_file(scratch.path() / "r.json", kLargestJsonFile);
  EXPECT_EQ(results_from_json(to_json(results)), results);
  const auto with = [&](const std::string& from, const std::string& to) {
    return std::string(whole).replace(whole.find(from), from.size(), to);
  };
  const std::pair<std::string, const char*> files[] = {
      {whole.substr(0, whole.size() / 2), "not valid JSON"},
      {with("\"format\": 1", "\"format\": 2"), "upgrade ulpfuzz"},
      {with("\"bench\"", "\"sweep\""), "not a result file of `ulpfuzz bench`"},
      {with("\"noise\":", "\"noise\":-1,\"was\":"), "rows: item 1: timing: noise"},
      {with("\"timing\":", "\"timing\":null,\"was\":"), "lacks its timing"},
      {R"({"context": {}, "benchmarks": []})", "not a result file"},
      {"[]", "not a result file"}};
  for (const auto& [text, cause] : files) {
    const std::filesystem::path path = scratch.write("bad.json", text);
    EXPECT_THAT([&] { results_from_json(read_json_file(path)); },
                testing::ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace ulpfuzz::bench
