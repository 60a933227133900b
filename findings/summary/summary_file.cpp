// A Summary as JSON, and the summaries of a folder.
#include <fmt/core.h>

#include <charconv>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "core/names.hpp"
#include "core/random.hpp"
#include "findings/finding.hpp"
#include "findings/summary/summary.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr Spelling<RunState> kRunStates[] = {{"running", RunState::running},
                                             {"interrupted", RunState::interrupted},
                                             {"failed", RunState::failed},
                                             {"finished", RunState::finished}};

constexpr std::size_t kHashDigits = 16;

// Far above any run, and low enough that the sums of many cannot overflow.
constexpr Index kLargestStoredCount = Index{1} << 52;

// Reads the fields of one object, naming the field in an error. A field that is missing is empty or zero,
// as summaries have gained fields.
class StoredFields {
 public:
  explicit StoredFields(const Json& json) : json_(object_from(json)) {}

  bool has(const char* name) const { return json_.contains(name) && !json_[name].is_null(); }

  void require(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (!has(name)) throw InputError(fmt::format("{}: it is missing", name));
    }
  }

  template <class Read>
  auto get(const char* name, Read read) const {
    using Value = decltype(read(json_));
    return has(name) ? within(name, [&] { return read(json_[name]); }) : Value{};
  }

  std::string text(const char* name) const { return get(name, text_from); }
  Index count(const char* name) const { return get(name, stored_count); }
  double real(const char* name) const { return get(name, real_from); }

  double seconds(const char* name) const {
    const double value = real(name);
    if (!(value >= 0 && value < kLargestStoredCount))
      throw InputError(fmt::format("{}: it is no time", name));
    return value;
  }

  bool truth(const char* name) const {
    if (has(name) && !json_[name].is_boolean())
      throw InputError(fmt::format("{}: it must be true or false", name));
    return has(name) && json_[name].get<bool>();
  }

  void each(const char* name, const std::function<void(const Json&)>& visit) const {
    if (!has(name)) return;
    within(name, [&] {
      if (!json_[name].is_array()) throw InputError("it must be a list in [ ]");
      for (const Json& entry : json_[name]) visit(entry);
    });
  }

  std::vector<std::string> texts(const char* name) const {
    std::vector<std::string> all;
    each(name, [&](const Json& entry) { all.push_back(text_from(entry)); });
    return all;
  }

  Coverage::Counts counts(const char* name) const {
    return get(name, [](const Json& object) {
      Coverage::Counts all;
      for (const auto& field : object_from(object).items()) all[field.key()] = stored_count(field.value());
      return all;
    });
  }

  // In the order of the file, which is the op's.
  Coverage::Dims dims(const char* name) const {
    return get(name, [](const Json& object) {
      Coverage::Dims all;
      for (const auto& field : object_from(object).items())
        all.push_back({field.key(), stored_count(field.value())});
      return all;
    });
  }

  // Only the last part of a path counts, so that a folder can be moved, and no path leads out of it.
  std::string file_name(const char* name) const {
    const std::string last = fs::path(text(name)).filename();
    if (last == "." || last == ".." || last.find('\0') != std::string::npos)
      throw InputError(fmt::format("{}: it names no file", name));
    return last;
  }

 private:
  static Index stored_count(const Json& value) { return integer_from(value, 0, kLargestStoredCount); }

  const Json& json_;
};

Json counts_json(const TargetSummary& target) {
  Json json = to_json(target.tally);
  json.update(to_json(target.coverage));
  json["deaths"] = target.deaths;
  return json;
}

Json one_finding_json(const FindingSummary& finding, const fs::path& folder) {
  Json json = *finding.fields;
  json.update({{"path", finding.file.empty() ? "" : (folder / "findings" / finding.file).string()},
               {"hits", finding.hits},
               {"found_after", finding.found_after},
               {"common", to_json(finding.common)}});
  if (finding.is_outside_entries) json["outside_entries"] = true;
  if (const auto& minimized = finding.minimized) {
    const fs::path repro = folder / "repros" / minimized->folder;
    json["minimized"] = {
        {"folder", repro.string()},
        {"repro", minimized->program.empty() ? Json() : Json((repro / minimized->program).string())},
        {"verified", minimized->verified},
        {"explanation", minimized->explanation},
        {"smallest", minimized->smallest},
        {"needs", to_json(minimized->needs)}};
  }
  return json;
}

Minimized minimized_from_json(const Json& json) {
  const StoredFields fields(json);
  Minimized minimized{fields.file_name("folder"), fields.file_name("repro"),
                      fields.truth("verified"),   fields.text("explanation"),
                      fields.truth("smallest"),   fields.get("needs", traits_from_json)};
  if (minimized.folder.empty()) throw InputError("folder: it is missing");
  return minimized;
}

FindingSummary one_finding_from_json(const Json& json) {
  const StoredFields fields(json);
  fields.require({"target", "kind", "severity", "symptom", "case"});
  fields.get("case", [](const Json& entry) { return object_from(entry).size(); });
  Json kept = json;
  for (const char* name :
       {"path", "hits", "found_after", "common", "minimized", "outside_entries", "also_seen_as"})
    kept.erase(name);
  FindingSummary finding{
      fields.text("target"),
      fields.get("kind", [](const Json& kind) { return parse_kind(text_from(kind)); }),
      fields.get("severity", [](const Json& name) { return parse_severity(text_from(name)); }),
      fields.text("symptom"),
      fields.file_name("path"),
      std::make_shared<const Json>(std::move(kept)),
      fields.count("hits"),
      fields.seconds("found_after"),
      fields.get("common", traits_from_json)};
  if (fields.has("minimized")) finding.minimized = fields.get("minimized", minimized_from_json);
  finding.is_outside_entries = fields.truth("outside_entries");
  return finding;
}

void read_target(const Json& json, Summary& summary) {
  const StoredFields fields(json);
  fields.require({"name", "cases"});
  const std::string name = fields.text("name");
  if (summary.targets.contains(name)) throw InputError(quoted_text(name) + " is listed twice");
  TargetSummary& target = summary.targets[name];
  // Built-in names are family.op[.variant], which serves where the op was not stored.
  const std::vector<std::string> words = split(name, '.');
  const std::size_t op_word = name.starts_with("planted.") ? 2 : 1;
  target.op = fields.has("op") ? fields.text("op") : op_word < words.size() ? words[op_word] : name;
  // The number of elements can pass the limit of other counts.
  const auto elements = [&](const char* field) {
    return std::min(fields.get(field, count_from), kLargestStoredCount);
  };
  target.tally = {
      fields.count("cases"),
      fields.count("unsupported"),
      fields.count("out_of_memory"),
      {elements("elements"), elements("undecided"), fields.real("max_ulp"), fields.real("budget_share")}};
  target.coverage = coverage_from_json(json);
  target.deaths = fields.count("deaths");
  target.named = fields.truth("named");
  const Json environment = fields.get("environment", [](const Json& object) { return object_from(object); });
  target.environment = std::make_shared<const Json>(environment.is_null() ? Json::object() : environment);
}

std::set<std::uint64_t> hashes_from(const Json& json) {
  const std::string digits = text_from(json);
  std::set<std::uint64_t> hashes;
  for (std::size_t at = 0; at < digits.size(); at += kHashDigits) {
    std::uint64_t hash = 0;
    const char* end = digits.data() + std::min(at + kHashDigits, digits.size());
    if (std::from_chars(&digits[at], end, hash, 16).ptr - &digits[at] != kHashDigits)
      throw InputError("it must be hexadecimal digits, 16 for each kernel");
    hashes.insert(hash);
  }
  return hashes;
}

fs::path usual_file(const Summary& summary, const fs::path& folder) {
  return folder / fmt::format("summary-{}.json", summary.seed);
}

fs::path spare_file(const Summary& summary, const fs::path& folder) {
  return folder / fmt::format("summary-{}-{}.json", summary.seed, summary.id);
}

}  // namespace

Json to_json(const Traits& traits) {
  return {{"dims", traits.dims}, {"settings", traits.settings}, {"families", traits.families}};
}

Traits traits_from_json(const Json& json) {
  const StoredFields fields(json);
  const std::vector<std::string> settings = fields.texts("settings");
  const std::vector<std::string> families = fields.texts("families");
  return {fields.counts("dims"), {settings.begin(), settings.end()}, {families.begin(), families.end()}};
}

Json to_json(const Coverage& coverage) {
  const auto dims_json = [](const Coverage::Dims& dims) {
    Json json = Json::object();
    for (const auto& [name, extent] : dims) json[name] = extent;
    return json;
  };
  Json declared = Json::object();
  for (const auto& [name, each] : coverage.declared) {
    declared[name] = {{"decided", each.decided},
                      {"undecided", each.undecided},
                      {"refusals", each.refusals},
                      {"long_decided", each.long_decided},
                      {"long_not_run", each.long_not_run}};
  }
  return {{"sizes", coverage.sizes},
          {"dtypes", coverage.dtypes},
          {"layouts", coverage.layouts},
          {"declared", declared},
          {"largest", dims_json(coverage.largest)},
          {"longest", dims_json(coverage.longest)},
          {"most_elements", coverage.most_elements}};
}

Coverage coverage_from_json(const Json& json) {
  const StoredFields fields(json);
  const auto read_declared = [](const Json& object) {
    std::map<std::string, Coverage::Verdicts> all;
    for (const auto& field : object_from(object).items()) {
      const StoredFields each(field.value());
      all[field.key()] = {each.count("decided"), each.count("undecided"), each.counts("refusals"),
                          each.counts("long_decided"), each.counts("long_not_run")};
    }
    return all;
  };
  return {fields.counts("sizes"),       fields.counts("dtypes"),
          fields.counts("layouts"),     fields.get("declared", read_declared),
          fields.dims("largest"),       fields.dims("longest"),
          fields.count("most_elements")};
}

Json to_json(const Summary& summary, const fs::path& folder) {
  Json json{{"format", kFileFormat},      {"id", summary.id},
            {"started", summary.started}, {"state", spelling_of(kRunStates, summary.state)},
            {"seed", summary.seed},       {"seconds", summary.seconds}};
  json.update(to_json(summary.total()));
  json.update({{"kernels", summary.kernels.size()},
               {"restarts", summary.restarts},
               {"seconds_lost", summary.seconds_lost},
               {"seconds_minimizing", summary.seconds_minimizing},
               {"resumptions", summary.resumptions},
               {"interrupted", summary.state == RunState::interrupted},
               {"gpu", summary.gpus.empty() ? Json() : Json(summary.gpus.front())},
               {"gpus", summary.gpus},
               {"findings", Json::array()},
               {"unconfirmed", summary.unconfirmed},
               {"not_rerun", summary.not_rerun},
               {"errors", summary.errors},
               {"notes", summary.notes},
               {"dropped", Json::array()},
               {"targets", Json::array()},
               {"ops", Json::object()},
               {"clock", Json::array()}});
  if (summary.is_focused) json["focused"] = true;
  if (!summary.failure.empty()) json["failure"] = summary.failure;
  for (const FindingSummary& finding : summary.findings) {
    Json entry = one_finding_json(finding, folder);
    for (const FindingSummary& other : finding.also_seen_as)
      entry["also_seen_as"].push_back(one_finding_json(other, folder));
    json["findings"].push_back(std::move(entry));
  }
  for (const auto& [name, target] : summary.targets) {
    Json entry{{"name", name}, {"op", target.op}, {"named", target.named}};
    entry.update(counts_json(target));
    entry["environment"] = *target.environment;
    json["targets"].push_back(std::move(entry));
    if (target.dropped) json["dropped"].push_back(name);
    // Times are listed apart, so that the rest of the summary is the same for the same seed.
    json["clock"].push_back({{"target", name},
                             {"seconds", target.seconds},
                             {"seconds_lost", target.seconds_lost},
                             {"seconds_compiling", target.seconds_compiling}});
  }
  for (const auto& [name, op] : summary.ops()) json["ops"][name] = counts_json(op);
  return json;
}

Summary summary_from_json(const Json& json) {
  check_file_format(json);
  const StoredFields fields(json);
  if (!fields.has("format") || !fields.has("seed") || !fields.has("targets") || !fields.has("findings"))
    throw InputError("it is not the summary of a campaign");
  Summary summary{.id = fields.text("id"),
                  .state = fields.has("failure")         ? RunState::failed
                           : fields.truth("interrupted") ? RunState::interrupted
                                                         : RunState::finished,
                  .failure = fields.text("failure"),
                  .started = fields.text("started"),
                  .request = fields.text("request"),
                  .seed = static_cast<std::uint64_t>(fields.get("seed", count_from)),
                  .is_focused = fields.truth("focused"),
                  .seconds = fields.seconds("seconds"),
                  .seconds_minimizing = fields.seconds("seconds_minimizing"),
                  .restarts = fields.count("restarts"),
                  .seconds_lost = fields.seconds("seconds_lost"),
                  .resumptions = fields.count("resumptions"),
                  .gpus = fields.texts("gpus"),
                  .kernels = fields.get("kernel_hashes", hashes_from),
                  .unconfirmed = fields.texts("unconfirmed"),
                  .not_rerun = fields.texts("not_rerun"),
                  .errors = fields.texts("errors"),
                  .notes = fields.texts("notes")};
  if (fields.has("state")) summary.state = parse_spelling(kRunStates, "state", fields.text("state"));
  if (summary.id.empty()) summary.id = fmt::format("{:016x}", hash_text(compact_text(json)));
  if (summary.id.size() > 2 * kHashDigits ||
      summary.id.find_first_not_of("0123456789abcdef") != std::string::npos)
    throw InputError("id: it must be up to 32 hexadecimal digits");
  if (summary.gpus.empty() && fields.has("gpu")) summary.gpus.push_back(fields.text("gpu"));
  // An older summary has only the number of kernels, so made-up hashes stand in for them.
  constexpr Index kMostKernels = 100'000;
  if (!fields.has("kernel_hashes")) {
    for (Index i = std::min(fields.count("kernels"), kMostKernels); i > 0; --i) summary.kernels.insert(i);
  }

  fields.each("targets", [&](const Json& target) { read_target(target, summary); });
  const auto target_named = [&](const std::string& name) -> TargetSummary& {
    if (!summary.targets.contains(name)) throw InputError(quoted_text(name) + " is not among the targets");
    return summary.targets[name];
  };
  fields.each("dropped", [&](const Json& name) { target_named(text_from(name)).dropped = true; });
  fields.each("clock", [&](const Json& entry) {
    const StoredFields clock(entry);
    TargetSummary& target = target_named(clock.text("target"));
    target.seconds = clock.seconds("seconds");
    target.seconds_lost = clock.seconds("seconds_lost");
    target.seconds_compiling = clock.seconds("seconds_compiling");
  });
  fields.each("findings", [&](const Json& entry) {
    FindingSummary& finding = summary.findings.emplace_back(one_finding_from_json(entry));
    StoredFields(entry).each("also_seen_as", [&](const Json& other) {
      finding.also_seen_as.push_back(one_finding_from_json(other));
    });
  });
  return summary;
}

Summary read_summary(const fs::path& file) {
  return within(file.string(), [&] { return summary_from_json(read_json_file(file)); });
}

void write_summary(const Summary& summary, const fs::path& folder) {
  const fs::path file = usual_file(summary, folder);
  std::error_code error;
  // The run's id is in the file's first lines, so the whole need not be parsed at every checkpoint.
  std::string head(256, '\0');
  std::ifstream(file).read(head.data(), std::ssize(head));
  if (fs::exists(file, error) && head.find('"' + summary.id + '"') == std::string::npos) {
    fs::path aside;
    try {
      aside = spare_file(read_summary(file), folder);
    } catch (const InputError&) {
      aside = folder / fmt::format("unreadable-summary-{}-{}.txt", summary.seed, summary.id);
    }
    fs::rename(file, aside, error);
    if (error) throw EnvironmentError(fmt::format("cannot rename {}: {}", file.string(), error.message()));
  }
  Json json = to_json(summary, folder);
  std::string hashes;
  for (const std::uint64_t hash : summary.kernels) hashes += fmt::format("{:016x}", hash);
  json.update({{"request", summary.request}, {"kernel_hashes", hashes}});
  write_file_atomically(file, file_text(json));
  fs::remove(spare_file(summary, folder), error);
}

std::vector<fs::path> summary_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    constexpr std::string_view kPrefix = "summary-";
    const bool has_seed = name.starts_with(kPrefix) && name.find_first_of("0123456789") == kPrefix.size();
    if (has_seed && name.ends_with(".json")) files.push_back(entry.path());
  }
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    throw InputError(fmt::format("{}: cannot read the folder: {}", folder.string(), error.message()));
  std::ranges::sort(files);
  return files;
}

std::vector<StoredRun> read_runs(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> folders{folder};
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename().string().starts_with("shard-")) folders.push_back(entry.path());
  }
  if (error)
    throw InputError(fmt::format("{}: cannot read the folder: {}", folder.string(), error.message()));
  std::ranges::sort(folders);
  std::map<std::string, StoredRun> by_id;
  for (const fs::path& each : folders) {
    for (const fs::path& file : summary_files(each)) {
      StoredRun run{each, read_summary(file)};
      const auto [known, is_new] = by_id.try_emplace(run.summary.id, run);
      if (!is_new && run.summary.is_ahead_of(known->second.summary)) known->second = std::move(run);
    }
  }
  if (by_id.empty())
    throw InputError(folder.string() + ": it is not the folder of a campaign: it has no summary-*.json");
  std::vector<StoredRun> runs;
  for (auto& [id, run] : by_id) runs.push_back(std::move(run));
  std::ranges::stable_sort(
      runs, {}, [](const StoredRun& run) { return std::tie(run.summary.started, run.summary.seed); });
  return runs;
}

}  // namespace ulpfuzz
