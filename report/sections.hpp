// The bodies of the report's sections. One with nothing to show is empty.
#pragma once

#include "report/changes.hpp"
#include "report/markup.hpp"
#include "report/profiles.hpp"

namespace ulpfuzz {

struct FindingCounts {
  Index defects = 0;
  Index hazards = 0;
};

// Benchmark rows and sweeps that are wrong count as findings too.
FindingCounts count_reported_findings(const std::vector<Source>& sources);

Html findings_section(const std::vector<Source>& sources, BugProfiler& profiler);
Html benchmarks_section(const Comparison& comparison);
Html sweeps_section(const Sources& sweeps);
Html coverage_section(const Sources& campaigns);

// The whole file.
std::string report_page(const std::vector<Source>& sources, const std::string& title, const bench::Gate& gate,
                        const bench::Demand& demand, BugProfiler& profiler);

}  // namespace ulpfuzz
