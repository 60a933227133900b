// A document for a terminal and in Markdown, and fields of CSV. What users named stays text in each.
#pragma once

#include "report/document.hpp"

namespace ulpfuzz {

// Control characters, of ASCII and of Latin-1, would break the line or command the terminal.
std::string on_one_line(std::string_view text);

// Replaces the bytes that are not UTF-8.
std::string valid_utf8(const std::string& bytes);

// The summary comes last, where it stays in sight.
std::string terminal_text(const Document& document);

std::string markdown_of(const Document& document);

// Text that a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_field(std::string_view text);

}  // namespace ulpfuzz
