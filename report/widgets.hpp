// The parts that the report's sections are made of. Each can be read with scripts off.
#pragma once

#include "bench/compare/comparison.hpp"
#include "report/document.hpp"

namespace ulpfuzz {

std::string_view tone_class(Tone tone);

// Empty for a table with no rows. A long table shows only its first rows until the reader asks for all.
Html table_html(Table table);

Html sentences_html(const std::vector<Sentence>& sentences);
Html facts_html(const bench::Facts& facts);
Html badge(std::string_view text, Tone tone);

// With `file_name`, the reader can save it as that file.
Html code_block(std::string_view text, std::string_view file_name = {});

// A <details> element. Empty if the body is.
Html fold(const Html& title, const Html& body, bool is_open = false);

}  // namespace ulpfuzz
