// Builds HTML safely: `html` escapes every string argument, so only its literal pattern and other Html values
// become markup.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace ulpfuzz {

struct Html {
  std::string markup;

  bool empty() const { return markup.empty(); }
  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

inline std::string_view as_markup(const Html& made) { return made.markup; }

// Safe between tags, and in an attribute in quotes.
inline std::string as_markup(std::string_view text) {
  std::string markup;
  for (const char letter : text) {
    switch (letter) {
      case '&': markup += "&amp;"; break;
      case '<': markup += "&lt;"; break;
      case '>': markup += "&gt;"; break;
      case '"': markup += "&quot;"; break;
      case '\'': markup += "&#39;"; break;
      case '\0': markup += "&#xfffd;"; break;
      default: markup += letter;
    }
  }
  return markup;
}

template <class Number>
  requires std::is_arithmetic_v<Number>
Number as_markup(Number number) {
  return number;
}

template <std::size_t N, class... Arguments>
Html html(const char (&pattern)[N], const Arguments&... arguments) {
  return {fmt::format(fmt::runtime(pattern), as_markup(arguments)...)};
}

}  // namespace ulpfuzz
