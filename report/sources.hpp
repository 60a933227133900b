// What `compare` and `report` are given: result files, campaigns, findings and repro folders.
#pragma once

#include "report/bug.hpp"

namespace ulpfuzz {

enum class SourceKind { benchmark, sweep, findings };

struct Source {
  SourceKind kind = SourceKind::findings;
  std::filesystem::path path;
  Index argument = 0;    // which command-line path it came from
  Index more_paths = 0;  // how many further paths were gathered into it
  std::string label;     // "A"
  std::string date;
  Facts facts;

  std::vector<bench::Row> rows;  // of a benchmark, or its sweeps as rows
  std::vector<bench::Ceiling> ceilings;
  std::vector<bench::Sweep> sweeps;

  std::vector<Bug> bugs;
  std::optional<Summary> campaign;
  std::vector<StoredRun> runs;

  bool has_results() const;
  std::string kind_text() const;
  std::string contents() const;  // "24 rows", "1 defect, 0 hazards"
  std::string device() const;    // the GPU, or else the CPU
};

using Sources = std::vector<const Source*>;

// Whether a shard of the campaign in this folder has written a summary.
bool has_shard_summary(const std::filesystem::path& folder);

// A folder may yield several sources. Throws InputError, naming the file and the cause.
std::vector<Source> read_sources(const std::vector<std::string>& paths);

// Gathers the findings outside campaigns into one source, without duplicates, and attaches repros to the
// findings that they were made from.
std::vector<Source> with_findings_gathered(std::vector<Source> sources);

Sources sources_of(const std::vector<Source>& all, SourceKind kind);

}  // namespace ulpfuzz
