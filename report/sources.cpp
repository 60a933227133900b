#include "report/sources.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "core/files.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "findings/campaign_folder.hpp"
#include "report/document.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr Index kLargestSourceFile = Index{256} << 20;

// A JSON file of a kind that neither `compare` nor `report` reads. Inside a folder it is skipped.
class ForeignFile : public InputError {
 public:
  using InputError::InputError;
};

std::vector<fs::path> sorted_entries(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!entry.path().filename().string().starts_with('.')) paths.push_back(entry.path());
  }
  if (error)
    throw InputError(fmt::format("{}: cannot read the folder: {}", folder.string(), error.message()));
  std::ranges::sort(paths);
  return paths;
}

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

bool is_json_file(const fs::path& path) {
  return folded(path.extension().string()) == ".json" && !is_folder(path);
}

void mention_skipped(const fs::path& path, std::string_view why) {
  fmt::print(stderr, "Skipped {}: {}\n", path.string(), why);
}

// Targets differ in their libraries, so a fact may have several values.
Facts facts_of_findings(const Source& source) {
  std::map<std::string, std::set<std::string>> values;
  const auto add = [&](const SharedJson& environment) {
    for (const auto& [name, value] : flat_facts(*environment)) values[name].insert(value);
  };
  if (source.campaign) {
    for (const auto& [name, target] : source.campaign->targets) add(target.environment);
  } else {
    for (const Bug& bug : source.bugs) add(bug.finding().environment);
  }
  Facts joined;
  for (const auto& [name, each] : values) joined.push_back({name, fmt::format("{}", fmt::join(each, "; "))});
  return joined;
}

std::string identity_of(const Bug& bug) {
  const Finding& finding = bug.finding();
  std::string identity =
      fmt::format("{} {} {}", bug.found.has_value(), finding.group(), case_hash(stored_case(finding)));
  for (const auto& [name, value] : flat_facts(*finding.environment)) identity += " " + value;
  return identity;
}

std::vector<Source> with_labels(std::vector<Source> sources) {
  for (std::size_t i = 0; i < sources.size(); ++i) sources[i].label = input_label(i);
  return sources;
}

// The findings and repro folders that a campaign's summaries name and that still exist, by name. A summary
// does not say which shard's folder holds them.
using CampaignFiles = std::map<std::string, fs::path>;

CampaignFiles listed_files(const std::vector<StoredRun>& runs) {
  CampaignFiles files;
  const auto add = [&](const fs::path& path) {
    if (std::error_code error; fs::exists(path, error)) files.try_emplace(path.filename(), path);
  };
  for (const StoredRun& run : runs) {
    for (const FindingSummary& finding : unfolded_findings(run.summary.findings)) {
      if (!finding.file.empty()) add(run.folder / "findings" / finding.file);
      if (finding.minimized) add(run.folder / "repros" / finding.minimized->folder);
    }
  }
  return files;
}

Bug bug_in_campaign(const FindingSummary& finding, const Summary& summary, const CampaignFiles& files) {
  Bug bug{.hits = finding.all_hits()};
  if (files.contains(finding.file)) {
    bug.found = read_finding(files.at(finding.file));
  } else {
    bug.found = within(finding.group(), [&] { return finding_from_json(*finding.fields); });
    if (const auto target = summary.targets.find(finding.target); target != summary.targets.end())
      bug.found->environment = target->second.environment;
  }
  if (const auto& minimized = finding.minimized) {
    if (minimized->smallest) bug.needs = minimized->needs;
    if (files.contains(minimized->folder)) bug.shrunk = read_repro_folder(files.at(minimized->folder));
  }
  for (const FindingSummary& other : finding.also_seen_as) bug.other_groups.push_back(other.group());
  return bug;
}

Bug bug_in_file(const fs::path& file, const Json& json) {
  Bug bug{.found = within(file.string(), [&] { return finding_from_json(json); })};
  bug.found->path = file;
  return bug;
}

class SourceReader {
 public:
  void read(const fs::path& path) {
    const std::size_t before = sources_.size();
    Source loose{.path = path};
    if (is_folder(path)) {
      read_folder(path, loose);
    } else {
      read_one_file(path, loose);
    }
    if (!loose.bugs.empty()) add_findings(std::move(loose));
    if (sources_.size() == before)
      throw InputError(path.string() + ": the folder holds no campaign, finding, repro or result file");
    for (std::size_t i = before; i < sources_.size(); ++i) sources_[i].argument = arguments_;
    ++arguments_;
  }

  std::vector<Source> take() { return std::move(sources_); }

 private:
  void add_findings(Source source) {
    attach_repros(source.bugs, source.bugs);
    source.facts = facts_of_findings(source);
    sources_.push_back(std::move(source));
  }

  void add_campaign(const fs::path& path, const std::vector<StoredRun>& runs) {
    std::vector<Summary> summaries;
    for (const StoredRun& run : runs) summaries.push_back(run.summary);
    Source source{.path = path, .campaign = combine(summaries), .runs = runs};
    source.date = source.campaign->started;
    const CampaignFiles files = listed_files(runs);
    for (const FindingSummary& finding : source.campaign->findings)
      source.bugs.push_back(bug_in_campaign(finding, *source.campaign, files));
    // `check` and `minimize` also write into these folders, without updating any summary.
    if (is_folder(path)) {
      std::set<fs::path> folders{path};
      for (const StoredRun& run : runs) folders.insert(run.folder);
      for (const fs::path& folder : folders) add_unlisted(folder, files, source);
    }
    add_findings(std::move(source));
  }

  static void add_unlisted(const fs::path& folder, const CampaignFiles& files, Source& source) {
    for (const char* part : {"findings", "repros"}) {
      if (!is_folder(folder / part)) continue;
      for (const fs::path& path : sorted_entries(folder / part)) {
        if (files.contains(path.filename())) continue;
        if (is_repro_folder(path)) source.bugs.push_back({.shrunk = read_repro_folder(path)});
        if (!is_json_file(path)) continue;
        const Json json = within(path.string(), [&] { return read_json_file(path); });
        if (is_finding(json)) {
          source.bugs.push_back(bug_in_file(path, json));
        } else {
          mention_skipped(path, "it is not a finding");
        }
      }
    }
  }

  void read_folder(const fs::path& folder, Source& loose) {  // NOLINT(misc-no-recursion)
    if (is_repro_folder(folder)) return loose.bugs.push_back({.shrunk = read_repro_folder(folder)});
    if (const std::vector<fs::path> summaries = summary_files(folder);
        !summaries.empty() || has_shard_summary(folder)) {
      for (const fs::path& path : sorted_entries(folder)) {
        if (is_json_file(path) && !std::ranges::binary_search(summaries, path))
          mention_skipped(path, "it is no part of the campaign, and is read only if it is named");
      }
      return add_campaign(folder, read_runs(folder));
    }
    const bool was_searched = is_folder(folder / "findings") || is_folder(folder / "hits");
    for (const fs::path& path : sorted_entries(folder)) {
      if (was_searched && (path.filename() == "corpus" || path.filename() == "hits")) continue;
      if (std::error_code error; is_folder(path) && fs::is_symlink(path, error)) {
        mention_skipped(path, "it is a link to a folder, and is read only if it is named");
      } else if (is_folder(path)) {
        read_folder(path, loose);
      }
      if (!is_json_file(path)) continue;
      try {
        read_one_file(path, loose);
      } catch (const ForeignFile& error) {
        fmt::print(stderr, "Skipped {}\n", error.what());
      }
    }
  }

  void read_one_file(const fs::path& file, Source& loose) {
    const std::string name = file.string();
    const Json json = within(name, [&] { return parse_json(read_file(file, kLargestSourceFile)); });
    const Json kind = json.contains("kind") ? json["kind"] : Json();
    if (kind == "bench") {
      bench::Results results = within(name, [&] { return bench::results_from_json(json); });
      Source& source = add_results(SourceKind::benchmark, file, results.environment);
      source.rows = std::move(results.rows);
      source.ceilings = std::move(results.ceilings);
    } else if (kind == "sweep") {
      bench::SweepResults results = within(name, [&] { return bench::sweep_results_from_json(json); });
      Source& source = add_results(SourceKind::sweep, file, results.environment);
      source.rows = bench::as_rows(results.sweeps);
      source.sweeps = std::move(results.sweeps);
    } else if (is_finding(json)) {
      if (file.filename() == "finding.json" && is_repro_folder(file.parent_path()))
        return loose.bugs.push_back({.shrunk = read_repro_folder(file.parent_path())});
      loose.bugs.push_back(bug_in_file(file, json));
    } else if (json.contains("targets") && json.contains("findings")) {
      add_campaign(file, {{file.parent_path(), within(name, [&] { return summary_from_json(json); })}});
    } else {
      const bool may_be_ours = json.contains("kind") || json.contains("target") || json.contains("targets");
      if (may_be_ours && json.contains("format") && json["format"].is_number())
        within(name, [&] { check_file_format(json); });
      throw ForeignFile(name + ": " + what_else_it_is(json));
    }
  }

  static const char* what_else_it_is(const Json& json) {
    if (json.contains("kind") && json["kind"] == "comparison")
      return "it is the output of `ulpfuzz compare`; give the files that were compared";
    if (json.contains("benchmarks"))
      return "it is from another Google Benchmark program, and not from `ulpfuzz bench`";
    if (json.is_object() && find_field(json, "target") != nullptr)
      return "it is a Case and holds no result; `ulpfuzz replay` runs it";
    return "it is not a result file, a campaign's summary or a finding of ulpfuzz";
  }

  Source& add_results(SourceKind kind, const fs::path& file, const bench::Environment& environment) {
    return sources_.emplace_back(
        Source{.kind = kind, .path = file, .date = environment.date, .facts = environment.facts});
  }

  std::vector<Source> sources_;
  Index arguments_ = 0;
};

}  // namespace

bool Source::has_results() const {
  const auto has_run = [](const bench::Row& row) {
    return row.status == bench::RowStatus::ok || bench::is_defect(row);
  };
  return !bugs.empty() || (campaign && campaign->total().cases > 0) || std::ranges::any_of(rows, has_run);
}

std::string Source::kind_text() const {
  return kind == SourceKind::benchmark ? "benchmark"
         : kind == SourceKind::sweep   ? "sweep"
         : campaign                    ? "campaign"
                                       : "findings";
}

std::string Source::contents() const {
  if (kind != SourceKind::findings)
    return counted(std::ssize(rows), kind == SourceKind::sweep ? "sweep" : "row");
  const Index defects = std::ranges::count_if(bugs, &Bug::is_defect);
  return (runs.size() > 1 ? counted(std::ssize(runs), "run") + ", " : "") +
         (campaign ? counted(campaign->total().cases, "case") + ", " : "") + counted(defects, "defect") +
         ", " + counted(std::ssize(bugs) - defects, "hazard");
}

std::string Source::device() const {
  for (const char* name : {"gpu", "cpu"}) {
    const auto fact = std::ranges::find(facts, name, &Facts::value_type::name);
    if (fact != facts.end()) return fact->value;
  }
  return "";
}

bool has_shard_summary(const fs::path& folder) {
  return std::ranges::any_of(shard_folders(folder),
                             [](const fs::path& shard) { return !summary_files(shard).empty(); });
}

std::vector<Source> read_sources(const std::vector<std::string>& paths) {
  SourceReader reader;
  for (const std::string& path : paths) reader.read(path);
  return with_labels(reader.take());
}

std::vector<Source> with_findings_gathered(std::vector<Source> sources) {
  std::set<std::string> seen;
  for (const Source& source : sources) {
    for (const Bug& bug : source.bugs) {
      if (source.campaign) seen.insert(identity_of(bug));
    }
  }
  std::vector<Source> kept;
  Source gathered{.more_paths = -1};
  for (Source& source : sources) {
    if (source.kind != SourceKind::findings || source.campaign) {
      kept.push_back(std::move(source));
      continue;
    }
    if (gathered.more_paths++ < 0) gathered.path = source.path;
    for (Bug& bug : source.bugs) {
      if (seen.insert(identity_of(bug)).second) gathered.bugs.push_back(std::move(bug));
    }
  }
  attach_repros(gathered.bugs, gathered.bugs);
  for (Source& source : kept) attach_repros(gathered.bugs, source.bugs);
  gathered.facts = facts_of_findings(gathered);
  if (!gathered.bugs.empty()) kept.push_back(std::move(gathered));
  return with_labels(std::move(kept));
}

Sources sources_of(const std::vector<Source>& all, SourceKind kind) {
  Sources chosen;
  for (const Source& source : all) {
    if (source.kind == kind) chosen.push_back(&source);
  }
  return chosen;
}

}  // namespace ulpfuzz
