// The file of known findings, the findings that it is held against, and what is read for Slurm.
#include <nlohmann/json.hpp>

#include "findings/known/known_file.hpp"
#include "findings/known/new_entry.hpp"
#include "fuzz/cluster/batch_script.hpp"
#include "fuzz/cluster/job_array.hpp"
#include "tests/parsers/seeds.hpp"

namespace ulpfuzz::test {
namespace {

Seeds known_file_seeds() {
  Seeds seeds = texts_under("corpus", ".jsonc");
  seeds.insert(seeds.end(),
               {R"({"known": []})", R"({"format": 1, "known": [{"target": ["cpu.*"], "kind": "wrong",
      "dims": {"k": ">= 2^12"}, "attributes": {"beta": 0}, "options": {"math": "tf32"}, "dtype": "half",
      "layout": "col", "kernel": "gemm*", "one_in": 9, "max_rate": 0.5, "error": {"ulp": 4},
      "values": "extreme", "worst": {"got": 0}, "reason": "] } // \" "} /* ] */ ]} # ])"});
  return seeds;
}

bool check_known_file(std::string_view input) {
  const std::optional<KnownFindings> known = accepted([&] { return parse_known_findings(input, true); });
  if (!known) return false;
  const KnownFindings longer = parse_known_findings(
      with_entries_added(input, "{\"target\": \"added\", \"kind\": \"hang\", \"reason\": \"new\"},\n"), true);
  require(longer.size() == known->size() + 1 && longer.back().reason == "new", "an added entry comes last");
  for (std::size_t i = 0; i < known->size(); ++i) {
    require(longer[i].title() == (*known)[i].title() && longer[i].reason == (*known)[i].reason,
            "the other entries stay as they were");
  }
  return true;
}

// With the bytes of small files changed, for the scanner that looks for the end of the list.
Seeds known_text_seeds() {
  Seeds seeds = known_file_seeds();
  seeds.erase(seeds.begin(), seeds.end() - 2);
  seeds.insert(seeds.end(), {"\xef\xbb\xbf{\"known\":\r\n[ // [\r\n],\xc2\xa0\"format\": 1,}",
                             as_utf16(seeds.back(), false), as_utf16(seeds.front(), true)});
  return seeds;
}

bool check_facts(std::string_view input) {
  const std::optional<std::string> entry = accepted([&] {
    const Json json = parse_json(input);
    return entry_text(facts_from_json(json, object_from(json).value("environment", Json())), "a reason");
  });
  if (!entry) return false;
  require(parse_json(with_entries_added("", *entry)).at("known").size() == 1, "it makes one entry");
  return true;
}

bool check_number_range(std::string_view input) {
  bool is_taken = false;
  for (const bool of_counts : {true, false}) {
    const std::optional<NumberRange> range = accepted([&] { return parse_range(input, of_counts); });
    if (!range) continue;
    require(range->tile > 0 || range->holds(range->low) != range->inverted, "a range holds its own end");
    is_taken = true;
  }
  return is_taken;
}

bool check_sbatch_option(std::string_view input) {
  const std::optional<SbatchOption> option = accepted([&] { return parse_sbatch_option(input); });
  if (!option) return false;
  const SbatchOption again = parse_sbatch_option(option->name + (option->value ? "=" + *option->value : ""));
  require(again.name == option->name && again.value == option->value, "it reads back the same");
  const auto lines = [](const std::vector<SbatchOption>& options) {
    return std::ranges::count(
        batch_script({.program = "/ulpfuzz", .folder = "/night", .options = options}, {0}), '\n');
  };
  const auto with_option = accepted([&] { return lines({*option}); });
  require(!with_option || *with_option <= lines({}) + 1, "it adds at most one line to the script");
  return true;
}

bool check_array_record(std::string_view input) {
  return survives_rewriting(
      input, [](const Json& json) { return FieldWriter::object_of(record_from<ArrayRecord>(json)); });
}

const ParserRegistration kKnownFindingParsers{
    {"known_file", Syntax::json, 300, known_file_seeds, check_known_file},
    {"known_text", Syntax::text, 2000, known_text_seeds, check_known_file},
    {"finding_facts", Syntax::json, 300, finding_texts, check_facts},
    {"number_range", Syntax::text, 3000,
     listed({"8", "2..16", "2M..", "..0.5", ">= 2^21", "< 4", "!= 0", "9.. and not a multiple of 4"}),
     check_number_range},
    {"sbatch_option", Syntax::text, 2000,
     listed({"partition=gpu", "--comment a \"b\"", "-p gpu", "exclusive"}), check_sbatch_option},
    {"array_record", Syntax::json, 300,
     listed({R"({"format": 1, "request": "0f", "seeds": {"0f": 7, "a1": 0}})"}), check_array_record}};

}  // namespace
}  // namespace ulpfuzz::test
