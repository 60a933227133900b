// Renders a document for a terminal or as Markdown, and fields of CSV. Names that users chose are escaped in
// each.
#pragma once

#include "report/document.hpp"

namespace ulpfuzz {

// Replaces ASCII and Latin-1 control characters by spaces, since they would break the line or control the
// terminal.
std::string on_one_line(std::string_view text);

// Replaces the bytes that are not UTF-8.
std::string valid_utf8(const std::string& bytes);

// The summary comes last, where it stays in sight.
std::string terminal_text(const Document& document);

std::string markdown_of(const Document& document);

// Text that a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_field(std::string_view text);

}  // namespace ulpfuzz
