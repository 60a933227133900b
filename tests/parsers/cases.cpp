// Cases as files, as flags and as libFuzzer inputs.
#include <nlohmann/json.hpp>

#include "cli/case_flags.hpp"
#include "core/case_json.hpp"
#include "core/names.hpp"
#include "findings/finding_text.hpp"
#include "fuzz/search/search.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/parsers/seeds.hpp"

namespace ulpfuzz::test {
namespace {

void require_a_sound_case(const Case& test_case) {
  const Json written = to_json(test_case);
  require_same(written, to_json(case_from_json(parse_json(compact_text(written)))),
               "the case survives its file");
  require(!describe_case(test_case).empty(), "the case can be described");
}

bool check_case(std::string_view input) {
  const std::optional<Case> test_case = accepted([&] { return case_from_json(parse_json(input)); });
  if (test_case) require_a_sound_case(*test_case);
  return test_case.has_value();
}

// The first letter chooses the target. Then each line is a flag, whose first letter chooses which.
bool check_flags(std::string_view input) {
  constexpr const char* kTargets[] = {"cpu.matmul", "cpu.layer_norm", "cpu.cross_entropy", "cpu.conv2d",
                                      "pipeline.cpu.mlp"};
  if (input.empty()) return false;
  cli::CheckFlags flags{kTargets[static_cast<unsigned char>(input[0] - '0') % std::size(kTargets)]};
  const std::map<char, std::vector<std::string>*> lists{
      {'d', &flags.dims},   {'a', &flags.attributes}, {'o', &flags.options}, {'t', &flags.dtypes},
      {'v', &flags.values}, {'l', &flags.layouts},    {'-', &flags.omitted}};
  for (const std::string& line : split(input.substr(1), '\n')) {
    if (lists.contains(line[0])) {
      lists.at(line[0])->push_back(line.substr(1));
    } else {
      flags.seed = line.substr(1);
    }
  }
  const std::optional<Case> test_case = accepted([&] { return cli::case_from_flags(flags); });
  if (test_case) require_a_sound_case(*test_case);
  return test_case.has_value();
}

const Seeds kFlagSeeds{"0dm=1,024,n=5,k=2^3",
                       "0aalpha=2,beta=1\ntf64\ns7",
                       "0va=wide,spread=20",
                       "0la=col,pad=3,offset=1",
                       "1drows=1,cols=3\nvx=[[1,nan,-inf]]",
                       "1-weight,bias\nlstep=2",
                       "2areduction=sum\ntx=f64",
                       "2v-0.5\nlx=broadcast=0,1",
                       "3astride_h=2,pad_w=1",
                       "4ooptimizer=adam\nvsign=negative"};

std::vector<const Target*> searched_targets() {
  std::vector<const Target*> targets;
  for (const std::string& text : case_texts()) {
    const Target* target = &find_target(text_from(parse_json(text).at("target")));
    if (std::ranges::count(targets, target) == 0) targets.push_back(target);
  }
  return targets;
}

bool check_search_input(std::string_view input) {
  static Search search(searched_targets(), 1, {.expands = true});
  const std::optional<Search::Batch> batch = search.decode(input);
  if (batch) require_a_sound_case(batch->first);
  require(search.decode(search.mutate(input, hash_text(input))).has_value(), "every mutant is a case");
  return batch.has_value();
}

const ParserRegistration kCases{{"case", Syntax::json, 1500, case_texts, check_case},
                                {"check_flags", Syntax::text, 2000, listed(kFlagSeeds), check_flags},
                                {"search_input", Syntax::json, 400, case_texts, check_search_input}};

}  // namespace
}  // namespace ulpfuzz::test
