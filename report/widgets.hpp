// The parts that the report's sections are made of. Each can be read with scripts off.
#pragma once

#include "bench/compare/comparison.hpp"
#include "report/document.hpp"

namespace ulpfuzz {

std::string_view tone_class(Tone tone);

// Nothing, for one with no rows. A long one shows its first rows until the reader asks for all.
Html table_html(const Table& table);

Html sentences_html(const std::vector<Sentence>& sentences);
Html facts_html(const bench::Facts& facts);
Html badge(std::string_view text, Tone tone);

// With `file_name`, the reader can save it as that file.
Html code_block(std::string_view text, std::string_view file_name = {});

// Folded away, unless it `is_open`. Nothing, if it has no body.
Html fold(const Html& title, const Html& body, bool is_open = false);

}  // namespace ulpfuzz
