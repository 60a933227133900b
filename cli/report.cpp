#include <nlohmann/json.hpp>

#include "cli/compare_flags.hpp"
#include "cli/verdict.hpp"
#include "core/files.hpp"
#include "report/sections.hpp"

namespace ulpfuzz::cli {
namespace {

constexpr double kDefaultSecondsForPlots = 60;

struct ReportFlags : RankingFlags {
  std::vector<std::string> paths;
  std::string out;
  std::string title = "ulpfuzz report";
  double seconds = kDefaultSecondsForPlots;
  bool no_run = false;

  Flags declare(CommonFlags& common) {
    return with_ranking_flags(
        {{"inputs", &paths, "PATH", "Campaigns, findings, repro folders, and result files of bench or sweep",
          true},
         {"--out", &out, "FILE", "The HTML file to write", true},
         {"--title", &title, "TEXT", "The page's heading"},
         {"--time", parsed(seconds, parse_duration), "TIME",
          "How long to spend running findings again for their plots (default 1m)"},
         {"--no-run", &no_run, "", "Run nothing; plot only what repro folders hold"},
         common.deadline_flag()});
  }
};

// Someone who forgets the page's name and types `report --out a.json b.json` must not lose a.json.
void require_place_for_page(const std::filesystem::path& out) {
  std::error_code error;
  const std::string extension = folded(out.extension().string());
  if (!out.has_filename() || std::filesystem::is_directory(out, error))
    throw InputError("--out: it needs the name of a file, such as report.html");
  if (extension != ".html" && extension != ".htm" && std::filesystem::exists(out, error))
    throw InputError(fmt::format("--out: {} exists and is not named .html, so it is left alone",
                                 quoted_text(out.string())));
}

int run_report(const CommonFlags& common, const ReportFlags& flags) {
  require_place_for_page(flags.out);
  BugProfiler profiler(flags.no_run ? std::nullopt : std::optional(flags.seconds), deadline_of(common));
  const std::vector<Source> sources = with_findings_gathered(read_sources(flags.paths));
  const std::string page = report_page(sources, flags.title, flags.gate, flags.demand, profiler);
  write_file_atomically(flags.out, page);

  const auto [defects, hazards] = count_reported_findings(sources);
  if (common.json) {
    fmt::print(
        "{}",
        readable_text(
            {{"report", flags.out}, {"inputs", sources.size()}, {"defects", defects}, {"hazards", hazards}}));
  } else {
    fmt::print("Wrote {} ({}): {}, {}.\n", flags.out, describe_bytes(static_cast<double>(page.size())),
               counted(defects, "defect"), counted(hazards, "hazard"));
  }
  return kExitClean;
}

const CommandRegistration kReportCommand({100, "report",
                                          "Write one HTML page of findings, benchmarks and comparisons"},
                                         run_report);

}  // namespace
}  // namespace ulpfuzz::cli
