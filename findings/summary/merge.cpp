#include "findings/summary/merge.hpp"

#include <fmt/core.h>

#include "core/files.hpp"
#include "core/quantity.hpp"
#include "findings/campaign_folder.hpp"
#include "findings/folder_lock.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr Index kMostHitsMergedPerGroup = 32;
constexpr Index kLargestMergedFile = Index{4} << 30;

// Without hidden files and links.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries = folder_entries(folder);
  std::erase_if(entries, [](const fs::path& entry) { return fs::is_symlink(entry); });
  return entries;
}

bool is_same_place(const fs::path& one, const fs::path& other) {
  std::error_code error;
  return fs::equivalent(one, other, error);
}

// What is there already is kept: it has the same name for the same case, and may hold a person's notes.
void copy_missing(const fs::path& from, const fs::path& to) {  // NOLINT(misc-no-recursion)
  for (const fs::path& entry : entries_of(from)) copy_missing(entry, to / entry.filename());
  std::error_code error;
  if (fs::exists(to, error) || !fs::is_regular_file(from, error)) return;
  try {
    write_file_atomically(to, within(from.string(), [&] { return read_file(from, kLargestMergedFile); }));
  } catch (const InputError&) {
    if (fs::exists(from, error)) throw;  // or a campaign that is still running has pruned it
  }
}

// Two copies of an unfinished run may each have been resumed. Its cases count once, but no finding is lost.
bool add_other_findings(Summary& run, const Summary& copy) {
  std::set<std::pair<std::string, bool>> groups;
  for (const FindingSummary& finding : unfolded_findings(run.findings))
    groups.emplace(finding.group(), finding.is_outside_entries);
  const std::size_t before = run.findings.size();
  for (FindingSummary& finding : unfolded_findings(copy.findings)) {
    if (!groups.contains({finding.group(), finding.is_outside_entries}))
      run.findings.push_back(std::move(finding));
  }
  return run.findings.size() > before;
}

// The files that a summary refers to, as "findings/NAME" and "repros/NAME".
std::set<fs::path> files_of(const Summary& summary) {
  std::set<fs::path> files;
  for (const FindingSummary& finding : unfolded_findings(summary.findings)) {
    if (!finding.file.empty()) files.insert(fs::path("findings") / finding.file);
    if (finding.minimized) files.insert(fs::path("repros") / finding.minimized->folder);
  }
  return files;
}

class Merger {
 public:
  explicit Merger(fs::path out) : out_(std::move(out)) {}

  void read_source(const fs::path& source) {
    if (std::ranges::any_of(shard_folders(source),
                            [&](const fs::path& each) { return is_same_place(each, out_); }))
      throw InputError(fmt::format("--out: {} is a shard of {}", out_.string(), source.string()));
    if (is_same_place(source, out_)) {
      read_runs(source);  // to refuse what is no campaign; the rest waits for the lock
      return;
    }
    for (StoredRun& run : read_runs(source)) read_.push_back(std::move(run.summary));
    folders_.push_back(source);
    add_shards(source);
  }

  Merged merge() {
    const FolderLock lock(out_);
    read_own_runs();
    for (Summary& run : read_) add_run(std::move(run));
    add_up();
    sort_out_duplicates();
    for (const fs::path& folder : folders_) copy_files(folder);
    // Last, so that no summary names a file that is not there.
    for (const std::string& id : updated_) write_summary(runs_.at(id), out_);
    merged_.updated = std::ssize(updated_);
    return std::move(merged_);
  }

 private:
  void add_shards(const fs::path& folder) {
    for (const fs::path& shard : shard_folders(folder)) {
      folders_.push_back(shard);
      if (summary_files(shard).empty()) merged_.not_started.push_back(shard);
    }
  }

  void read_own_runs() {
    for (const fs::path& file : summary_files(out_)) {
      Summary run = read_summary(file);
      if (!run.request.empty()) kept_.merge(files_of(run));
      const auto [known, is_new] = runs_.try_emplace(run.id, run);
      if (!is_new && run.is_ahead_of(known->second)) known->second = std::move(run);
    }
    for (const fs::path& shard : shard_folders(out_)) {
      for (const fs::path& file : summary_files(shard)) read_.push_back(read_summary(file));
    }
    add_shards(out_);
  }

  void add_run(Summary run) {
    run.request.clear();  // only the folder that it came from resumes it
    const auto [known, is_new] = runs_.try_emplace(run.id, run);
    const bool goes_further = run.is_ahead_of(known->second);
    if (goes_further) std::swap(run, known->second);
    if (add_other_findings(known->second, run) || is_new || goes_further) updated_.insert(run.id);
  }

  void add_up() {
    std::vector<Summary> runs;
    for (const auto& [id, run] : runs_) runs.push_back(run);
    std::ranges::stable_sort(runs, {}, [](const Summary& run) { return std::tie(run.started, run.seed); });
    merged_.sum = combine(runs);
    for (const std::string& shard : merged_.not_started) {
      merged_.sum.state = RunState::running;
      merged_.sum.notes.push_back(shard + " has not started");
      merged_.notices.push_back(shard + " has not started, or failed to; see its slurm.log.");
    }
    kept_.merge(files_of(merged_.sum));
    std::map<std::uint64_t, Index> seeds;
    for (Summary& run : runs) {
      std::ranges::set_difference(files_of(run), kept_, std::inserter(joined_, joined_.end()));
      if (++seeds[run.seed] == 2)
        merged_.notices.push_back(
            fmt::format("Several runs have the seed {}, and may have judged the same cases.", run.seed));
      if (run.state != RunState::finished) {
        merged_.notices.push_back(
            fmt::format("The run with seed {} {}; its {} so far are counted.", run.seed,
                        run.failure.empty() ? "has not finished" : "failed (" + run.failure + ")",
                        counted(run.total().cases, "case")));
      }
      merged_.runs.push_back({out_, std::move(run)});
    }
  }

  // Adding runs can change which finding represents a bug, so files move into and out of duplicates/.
  void sort_out_duplicates() const {
    const auto move = [](const fs::path& from, const fs::path& to) {
      if (!fs::exists(from) || fs::exists(to)) return;
      fs::create_directories(to.parent_path());
      fs::rename(from, to);
    };
    fs::create_directories(out_ / "findings");
    for (const fs::path& file : joined_) move(out_ / file, out_ / kDuplicatesFolder / file);
    for (const fs::path& file : kept_) move(out_ / kDuplicatesFolder / file, out_ / file);
  }

  void copy_files(const fs::path& folder) const {
    for (const fs::path part : {"findings", "repros"}) {
      for (const bool was_duplicate : {false, true}) {
        for (const fs::path& entry :
             entries_of((was_duplicate ? folder / kDuplicatesFolder : folder) / part)) {
          const fs::path file = part / entry.filename();
          const bool is_duplicate = joined_.contains(file) || (was_duplicate && !kept_.contains(file));
          copy_missing(entry, (is_duplicate ? out_ / kDuplicatesFolder : out_) / file);
        }
      }
    }
    copy_missing(folder / "corpus", out_ / "corpus");
    for (const fs::path& group : entries_of(folder / "hits")) {
      const fs::path to = out_ / "hits" / group.filename();
      if (group.filename() == kExtremeHitsFolder) {
        copy_missing(group, to);
        continue;
      }
      Index room = kMostHitsMergedPerGroup - std::ssize(entries_of(to));
      for (const fs::path& hit : entries_of(group)) {
        if (!fs::exists(to / hit.filename()) && room-- > 0) copy_missing(hit, to / hit.filename());
      }
    }
  }

  fs::path out_;
  std::vector<fs::path> folders_;
  std::vector<Summary> read_;
  std::map<std::string, Summary> runs_;  // by id
  std::set<std::string> updated_;
  std::set<fs::path> kept_;  // files that represent a bug, or whose run was made in this folder
  std::set<fs::path> joined_;
  Merged merged_;
};

}  // namespace

Merged merge_campaigns(const std::vector<fs::path>& sources, const fs::path& out) {
  Merger merger(out);
  for (const fs::path& source : sources) merger.read_source(source);
  return merger.merge();
}

}  // namespace ulpfuzz
