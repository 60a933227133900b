#include "tests/parsers/seeds.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "check/checker.hpp"
#include "core/case_json.hpp"
#include "core/files.hpp"
#include "fuzz/search/generator.hpp"

namespace ulpfuzz::test {

// The standard library's paths convert between encodings.
std::string as_utf16(const std::string& utf8, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u'\ufeff' + std::filesystem::path(utf8).u16string()) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

Seeds texts_under(std::string_view folder, std::string_view ending) {
  namespace fs = std::filesystem;
  std::set<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(fs::path(ULPFUZZ_SOURCE_DIR) / folder)) {
    if (entry.path().string().ends_with(ending)) files.insert(entry.path());
  }
  Seeds texts;
  for (const fs::path& file : files) texts.push_back(read_file(file, kLargestJsonFile));
  return texts;
}

Seeds case_texts() {
  Seeds texts = texts_under("corpus/cpu", ".json");
  Random random(1);
  for (const std::string& text : texts_under("corpus/start/cpu", ".json")) {
    const Harness& harness = harness_for(case_from_json(parse_json(text)).target);
    texts.push_back(text);
    texts.push_back(compact_text(to_json(draw_case(harness, SizeClass::tiny, random))));
  }
  return texts;
}

std::vector<Finding> corpus_findings() {
  std::vector<Finding> findings;
  Checker checker;
  for (const std::string& text : texts_under("corpus/cpu/nonfinite", ".json")) {
    const Case test_case = case_from_json(parse_json(text));
    const Outcome outcome = checker.check(harness_for(test_case.target), test_case, Effort::search);
    findings.push_back({test_case, outcome.violations.at(0), {{"kernel<float>", {2, 1, 1}}}, {}, {3, 4}});
  }
  return findings;
}

Seeds finding_texts() {
  Seeds texts;
  for (const Finding& finding : corpus_findings()) texts.push_back(compact_text(finding_json(finding)));
  return texts;
}

}  // namespace ulpfuzz::test
