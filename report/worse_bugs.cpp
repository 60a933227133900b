#include "report/worse_bugs.hpp"

#include "findings/known/new_entry.hpp"
#include "findings/known/review.hpp"

namespace ulpfuzz {
namespace {

std::vector<FindingFacts> facts_in(const Source& source) {
  std::vector<FindingFacts> findings;
  for (const StoredRun& run : source.runs) std::ranges::move(facts_of_run(run), std::back_inserter(findings));
  for (const Bug& bug : source.bugs) {
    const bool is_in_no_summary = bug.hits == 0 && bug.found && !bug.found->path.empty();
    if (is_in_no_summary) findings.push_back(read_facts(bug.found->path));
  }
  return findings;
}

KnownFindings entries_for(const Source& source) {
  KnownFindings known;
  for (const FindingFacts& facts : facts_in(source)) {
    for (const FindingFacts& bug : split_by_stage(facts)) {
      KnownFinding& entry = known.emplace_back(parse_entry(bug, entry_text(bug, "")));
      // Sources often differ in their libraries or GPUs, which give the same fault other kernels.
      std::erase_if(entry.conditions, [](const Condition& each) { return each.name == "kernel"; });
    }
  }
  return known;
}

// The source's bug that these facts belong to, or null if a merge has left it out.
const Bug* bug_of(const FindingFacts& facts, const Source& source) {
  const std::string group = facts.group();
  const Bug* found = nullptr;
  for (const Bug& bug : source.bugs) {
    if (bug.finding().group() != group && std::ranges::count(bug.other_groups, group) == 0) continue;
    if (found == nullptr || bug.finding().path.filename() == facts.path.filename()) found = &bug;
  }
  return found;
}

}  // namespace

std::map<const Bug*, Worsening> worse_bugs(const Source& before, const Source& after) {
  const KnownFindings known = entries_for(before);
  std::map<const Bug*, Worsening> worse;
  for (const FindingFacts& facts : facts_in(after)) {
    const std::string why = review_finding(known, facts).miss;
    const Bug* bug = why.empty() ? nullptr : bug_of(facts, after);
    if (bug != nullptr && !worse[bug].is_defect) worse[bug] = {why, facts.severity == Severity::defect};
  }
  return worse;
}

}  // namespace ulpfuzz
