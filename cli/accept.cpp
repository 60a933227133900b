#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/verdict.hpp"
#include "core/files.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "findings/campaign_folder.hpp"
#include "findings/known/new_entry.hpp"
#include "findings/known/review.hpp"

namespace ulpfuzz::cli {
namespace {

namespace fs = std::filesystem;

struct AcceptFlags {
  std::vector<std::string> paths;
  std::string known;
  Typed reason;
  bool draft = false;

  Flags declare(CommonFlags& /*common*/) {
    return {{"paths", &paths, "PATH", "Findings, or folders of them", true},
            {"--known", &known, "FILE", "The file to add to; it is made if it is missing", true},
            {"--reason", &reason, "TEXT", "Why they are accepted"},
            {"--draft", &draft, "", "Leave the reasons to be typed in; until then the file is refused"}};
  }
};

std::vector<FindingFacts> facts_at(const fs::path& path) {
  if (std::error_code error; !fs::is_directory(path, error)) return {read_facts(path)};
  std::vector<FindingFacts> findings;
  if (summary_files(path).empty() && shard_folders(path).empty()) {
    for (const fs::path& file : case_files_in(path)) findings.push_back(read_facts(file));
  } else {
    for (const StoredRun& run : read_runs(path))
      std::ranges::move(facts_of_run(run), std::back_inserter(findings));
  }
  return findings;
}

// All findings of the campaigns that the paths belong to. A new entry may cover some of these too, and the
// user must be told.
std::vector<FindingFacts> neighbours_of(const std::vector<std::string>& paths) {
  std::set<fs::path> campaigns;
  for (const std::string& path : paths) {
    if (const std::optional<fs::path> campaign = campaign_of(path))
      campaigns.insert(fs::proximate(*campaign));
  }
  std::vector<FindingFacts> findings;
  for (const fs::path& campaign : campaigns)
    std::ranges::move(facts_at(campaign), std::back_inserter(findings));
  return findings;
}

// Locks the file's folder, so that commands running at the same time lose no entries. The file itself cannot
// hold the lock, because it is replaced.
Descriptor wait_for_folder_of(const fs::path& file) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(fs::absolute(file), error).parent_path();
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock.valid()) flock(lock.get(), LOCK_EX);  // some filesystems have no locks
  return lock;
}

// If the file is a link, replaces what it points to. The permissions are kept.
void replace_file(const fs::path& file, const std::string& text) {
  const fs::path real = fs::weakly_canonical(file);
  const fs::file_status before = fs::status(real);
  write_file_atomically(real, text);
  if (fs::exists(before)) fs::permissions(real, before.permissions());
}

int run_accept(const CommonFlags& common, const AcceptFlags& flags) {
  const std::string reason(trimmed(flags.reason.value_or("")));
  if (flags.draft && flags.reason) throw InputError("give either --reason or --draft");
  if (!flags.draft && reason.empty())
    throw InputError("say why with --reason, or use --draft and type the reasons into the file");
  if (flags.known.empty()) throw InputError("--known: the file's name is empty");
  const auto in_file = [&](auto body) { return within("--known: " + flags.known, body); };
  const Descriptor lock = wait_for_folder_of(flags.known);
  std::error_code error;
  const std::string before =
      fs::exists(flags.known, error) ? in_file([&] { return read_file(flags.known, kLargestJsonFile); }) : "";
  KnownFindings known = in_file([&] { return parse_known_findings(with_entries_added(before, ""), true); });
  const Index old_entries = std::ssize(known);

  std::vector<FindingFacts> findings;
  for (const std::string& path : flags.paths) std::ranges::move(facts_at(path), std::back_inserter(findings));
  // The most frequent symptom comes first: its entry rests on the most hits, and may cover the rarer symptoms
  // too.
  std::ranges::stable_sort(findings, std::greater<>{},
                           [](const FindingFacts& each) { return each.rate.hits; });
  std::string entries;
  std::string lines;
  Json json{{"added", Json::array()}, {"covered", Json::array()}, {"also_covered", Json::array()}};
  std::set<fs::path> named;
  const auto report = [&](const char* list, const char* words, const KnownFinding& entry,
                          const FindingFacts& facts) {
    json[list].push_back({{"entry", entry.number}, {"path", facts.path.string()}});
    lines += fmt::format("{} {}: {}\n", words, entry.title(), facts.path.string());
  };
  for (const FindingFacts& facts : findings) {
    named.insert(facts.path.filename());
    if (const KnownFinding* entry = review_finding(known, facts).entry) {
      report("covered", "Already covered by", *entry, facts);
      continue;
    }
    for (const FindingFacts& bug : split_by_stage(facts)) {
      const std::string text = entry_text(bug, reason);
      known.push_back(parse_entry(bug, text));
      known.back().number = std::ssize(known);
      entries += text;
      report("added", "Added", known.back(), bug);
    }
  }
  for (const FindingFacts& facts : neighbours_of(flags.paths)) {
    const KnownFinding* entry = review_finding(known, facts).entry;
    if (entry != nullptr && entry->number > old_entries && !named.contains(facts.path.filename()))
      report("also_covered", "Not named, but ALSO covered unless you narrow", *entry, facts);
  }

  const std::string after =
      entries.empty() && !trimmed(before).empty() ? before : with_entries_added(before, entries);
  in_file([&] { return parse_known_findings(after, true); });
  if (after != before) replace_file(flags.known, after);
  const Index drafts = std::ranges::count(known, "", &KnownFinding::reason);
  json["drafts"] = drafts;
  if (common.json) {
    fmt::print("{}", readable_text(json));
    return kExitClean;
  }
  fmt::print("{}{}{} added to {}.\n", entries, lines, counted(std::ssize(known) - old_entries, "finding"),
             flags.known);
  if (drafts > 0) fmt::print("Type in {} before the file is used.\n", counted(drafts, "reason"));
  return kExitClean;
}

const CommandRegistration kAcceptCommand({65, "accept", "Add findings to a file of known ones"}, run_accept);

}  // namespace
}  // namespace ulpfuzz::cli
