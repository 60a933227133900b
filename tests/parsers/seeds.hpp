// Inputs from the corpus, and what ulpfuzz makes of them.
#pragma once

#include "findings/finding.hpp"
#include "tests/parsers/parser.hpp"

namespace ulpfuzz::test {

inline std::function<Seeds()> listed(const Seeds& seeds) {
  return [seeds] { return seeds; };
}

// With a byte order mark.
std::string as_utf16(const std::string& utf8, bool big_endian);

// The files under a folder of the source tree whose names end so, in order.
Seeds texts_under(std::string_view folder, std::string_view ending);

// The CPU cases of the corpus, and drawn ones, which have the rarer fields.
Seeds case_texts();

// Of the corpus's small failing cases, a pipeline among them.
std::vector<Finding> corpus_findings();
Seeds finding_texts();

}  // namespace ulpfuzz::test
