#include "fuzz/known/new_entry.hpp"

#include <fmt/format.h>

#include <bit>
#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "fuzz/known/condition.hpp"
#include "reference/op.hpp"

namespace ulpfuzz {
namespace {

// Another search may shrink the same bug to a dim this many times shorter, by trading it for another.
constexpr Index kRoomBelowDim = 8;
constexpr Index kShortestBoundedDim = 64;
constexpr std::size_t kLongestKernelWord = 200;

std::string literal_glob(std::string_view text) {
  std::string glob;
  for (const char letter : text) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) glob += '\\';
    glob += letter;
  }
  return glob;
}

// The longest word in the kernels' names is the algorithm's, and not that of a helper which copies or
// reduces. Its numbers are tile sizes, which change with the shape.
std::string kernel_glob(const CaseFacts& facts) {
  const auto kernels = facts.words.find("kernel");
  if (kernels == facts.words.end()) return "";
  std::string longest;
  for (const std::string& name : kernels->second) {
    std::string word;
    for (const char letter : name + " ") {
      if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_') {
        word += letter;
        continue;
      }
      const bool is_namespace = letter == ':';
      if (word.size() > longest.size() && !is_namespace) longest = word;
      word.clear();
    }
  }
  std::string glob = "*";
  for (const char letter : longest.substr(0, kLongestKernelWord) + "*") {
    const char next = std::isdigit(static_cast<unsigned char>(letter)) != 0 ? '*' : letter;
    if (next != '*' || glob.back() != '*') glob += next;
  }
  return glob == "*" ? "" : glob;
}

// NaN if there is none. The finding of a user's op records its own.
double default_of(const CaseFacts& facts, const std::string& attribute) {
  if (const auto recorded = facts.numbers.find("defaults." + attribute); recorded != facts.numbers.end())
    return recorded->second;
  for (const std::unique_ptr<Op>& op : all_ops()) {
    if (op->schema().name != facts.op) continue;
    for (const AttributeSpec& spec : op->schema().attributes) {
      if (spec.name == attribute) return spec.fallback;
    }
  }
  return std::nan("");
}

void add_attribute_conditions(const Traits& needs, const CaseFacts& smallest, std::vector<Condition>& all) {
  constexpr std::string_view kPrefix = "attribute ";
  for (const std::string& setting : needs.settings) {
    if (!setting.starts_with(kPrefix)) continue;
    const std::string name = setting.substr(kPrefix.size());
    const double usual = default_of(smallest, name);
    const std::string range = fmt::format("!= {}", usual);
    if (!std::isnan(usual)) all.push_back({"attributes." + name, {range}, {parse_range(range, false)}});
  }
}

std::vector<Condition> needed_conditions(const Traits& needs, const CaseFacts& smallest) {
  std::vector<Condition> all;
  if (const auto dtype = smallest.words.find("dtype");
      dtype != smallest.words.end() && needs.settings.contains("dtype"))
    all.push_back({"dtype", {dtype->second.front().ends_with("f16") ? "*f16" : dtype->second.front()}});
  if (needs.settings.contains("layout") || needs.settings.contains("offset"))
    all.push_back({"layout", {needs.settings.contains("layout") ? "strided" : "offset"}});
  for (const auto& [name, extent] : needs.dims) {
    if (extent < kShortestBoundedDim) continue;
    const std::string range =
        fmt::format(">= {}", std::bit_ceil(static_cast<std::uint64_t>(extent / kRoomBelowDim)));
    all.push_back({"dims." + name, {range}, {parse_range(range, true)}});
  }
  add_attribute_conditions(needs, smallest, all);
  for (const auto& [name, values] : smallest.words) {
    constexpr std::string_view kPrefix = "options.";
    if (name.starts_with(kPrefix) &&
        needs.settings.contains(fmt::format("option {}={}", name.substr(kPrefix.size()), values.front())))
      all.push_back({name, {literal_glob(values.front())}});
  }
  return all;
}

std::vector<Condition> narrowing(const Culprit& culprit, const Traits& needs) {
  const CaseFacts& smallest = culprit.minimized ? *culprit.minimized : culprit.found;
  std::vector<Condition> all = needed_conditions(culprit.minimized ? needs : Traits{}, smallest);
  Condition kernel{"kernel", {kernel_glob(smallest)}};
  if (!kernel.holds(culprit.found)) kernel.typed.push_back(kernel_glob(culprit.found));
  if (std::ranges::count(kernel.typed, "") == 0) all.insert(all.begin(), kernel);
  std::erase_if(all,
                [&](const Condition& each) { return !each.holds(culprit.found) || !each.holds(smallest); });
  return all;
}

std::string comment_line(const Sighting& sighting) {
  const CaseFacts& facts = sighting.culprits.back().found;
  std::vector<std::string> environment;
  for (const char* name : {"library", "gpu"}) {
    if (facts.words.contains(name)) std::ranges::copy(facts.words.at(name), std::back_inserter(environment));
  }
  std::string text = sighting.summary.empty() ? sighting.path.filename().string() : sighting.summary;
  if (!environment.empty()) text += fmt::format(" ({})", fmt::join(environment, ", "));
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return "    // " + text + "\n";
}

}  // namespace

std::string entry_text(const Sighting& sighting, const std::string& reason) {
  // A pipeline's finding is its stage's bug.
  const Culprit& culprit = sighting.culprits.back();
  Json entry{{"target", literal_glob(culprit.target)},
             {"kind", name_of(sighting.kind)},
             {"severity", name_of(sighting.severity)},
             {"symptom", literal_glob(culprit.symptom)}};
  for (const Condition& condition : narrowing(culprit, sighting.needs)) {
    const std::size_t dot = condition.name.find('.');
    Json& group = entry[condition.name.substr(0, dot)];
    Json& place = dot == std::string::npos ? group : group[condition.name.substr(dot + 1)];
    place = condition.typed.size() == 1 ? Json(condition.typed.front()) : Json(condition.typed);
  }
  if (sighting.one_in > 0) entry["one_in"] = std::min(sighting.one_in, kLargestDim);
  entry["reason"] = reason;

  std::vector<std::string> lines;
  for (const auto& field : entry.items()) {
    lines.push_back(fmt::format("      \"{}\": {}", field.key(),
                                field.value().dump(-1, ' ', true, Json::error_handler_t::replace)));
  }
  return fmt::format("{}    {{\n{}\n    }},\n", comment_line(sighting), fmt::join(lines, ",\n"));
}

}  // namespace ulpfuzz
