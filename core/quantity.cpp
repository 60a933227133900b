#include "core/quantity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <span>

#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kLongestQuantity = 100;
constexpr double kLongestDuration = 1e9;

struct Unit {
  std::string_view name;
  long double factor;
};

constexpr Unit kCountUnits[] = {
    {"", 1},         {"b", 1},        {"k", 1e3L},      {"m", 1e6L},      {"g", 1e9L},      {"t", 1e12L},
    {"kb", 1e3L},    {"mb", 1e6L},    {"gb", 1e9L},     {"tb", 1e12L},    {"ki", 0x1p10L},  {"mi", 0x1p20L},
    {"gi", 0x1p30L}, {"ti", 0x1p40L}, {"kib", 0x1p10L}, {"mib", 0x1p20L}, {"gib", 0x1p30L}, {"tib", 0x1p40L}};
constexpr Unit kTimeUnits[] = {{"ms", 1e-3L}, {"s", 1},    {"sec", 1},   {"m", 60},
                               {"min", 60},   {"h", 3600}, {"hr", 3600}, {"d", 86400}};

// Reads numbers and units from left to right. A syntax error makes the result NaN, which callers refuse.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(trimmed(text)) {
    if (text_.size() > kLongestQuantity) text_ = "?";
  }

  bool done() const { return text_.empty(); }

  bool accept(std::string_view symbol) {
    if (!text_.starts_with(symbol)) return false;
    text_ = trimmed(text_.substr(symbol.size()));
    return true;
  }

  long double number() {
    std::string digits;
    std::size_t used = 0;
    bool in_fraction = false;
    for (; used < text_.size(); ++used) {
      const char letter = text_[used];
      if (digit_at(used) || letter == '.') {
        in_fraction = in_fraction || letter == '.';
        digits += letter;
      } else if (digits.empty() || in_fraction || !separates_digits(used)) {
        break;
      }
    }
    if (used < text_.size() && std::tolower(static_cast<unsigned char>(text_[used])) == 'e') {
      std::size_t end = used + 1;
      if (end < text_.size() && (text_[end] == '+' || text_[end] == '-')) ++end;
      while (digit_at(end)) ++end;
      digits += text_.substr(used, end - used);
      used = end;
    }
    text_ = trimmed(text_.substr(used));
    long double value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return error == std::errc{} && end == digits.data() + digits.size() ? value : kFault;
  }

  long double unit(std::span<const Unit> units) {
    std::size_t length = 0;
    while (length < text_.size() && std::isalpha(static_cast<unsigned char>(text_[length])) != 0) ++length;
    const auto match = std::ranges::find(units, folded(text_.substr(0, length)), &Unit::name);
    text_ = trimmed(text_.substr(length));
    return match == units.end() ? kFault : match->factor;
  }

 private:
  static constexpr long double kFault = std::numeric_limits<long double>::quiet_NaN();

  bool digit_at(std::size_t at) const { return at < text_.size() && text_[at] >= '0' && text_[at] <= '9'; }

  // A comma counts only before exactly three digits: "2,5M" may be a decimal comma, and is refused.
  bool separates_digits(std::size_t at) const {
    if (text_[at] == '_' || text_[at] == '\'') return digit_at(at + 1);
    const bool suffixed =
        at + 4 < text_.size() && std::isalnum(static_cast<unsigned char>(text_[at + 4])) != 0;
    return text_[at] == ',' && digit_at(at + 1) && digit_at(at + 2) && digit_at(at + 3) && !suffixed;
  }

  std::string_view text_;
};

long double scan_power(Scanner& scanner) {
  const long double digits = scanner.number();
  const long double base = digits * scanner.unit(kCountUnits);
  if (!scanner.accept("^") && !scanner.accept("**")) return base;
  const long double exponent = scanner.number();
  return std::isnan(base + exponent) ? base + exponent : std::pow(base, exponent);
}

long double scan_product(Scanner& scanner) {
  long double product = scan_power(scanner);
  while (scanner.accept("*")) product *= scan_power(scanner);
  return product;
}

}  // namespace

Index parse_count(std::string_view text) {
  Scanner scanner(text);
  long double sum = scanner.accept("-") ? -scan_product(scanner) : scan_product(scanner);
  while (true) {
    if (scanner.accept("+")) {
      sum += scan_product(scanner);
    } else if (scanner.accept("-")) {
      sum -= scan_product(scanner);
    } else {
      break;
    }
  }
  const std::string shown = quoted_text(text);
  if (std::isnan(sum) || !scanner.done()) {
    throw InputError(shown + " is not a count; write it like 4096, 2.5M, 1e6 or 2^21+1");
  }
  if (sum < 0) throw InputError(shown + " is negative");
  if (sum >= 0x1p63L) throw InputError(shown + " is over the limit of 2^63 - 1");
  // "1.1k" is whole, though 1.1 has no exact binary form.
  const long double whole = std::round(sum);
  if (std::fabs(sum - whole) > sum * 0x1p-60L) throw InputError(shown + " is not a whole number");
  return static_cast<Index>(whole);
}

double parse_duration(std::string_view text) {
  Scanner scanner(text);
  long double seconds = scanner.number();
  if (!scanner.done()) seconds *= scanner.unit(kTimeUnits);
  while (!scanner.done() && !std::isnan(seconds)) {
    const long double amount = scanner.number();
    seconds += amount * scanner.unit(kTimeUnits);
  }
  if (std::isnan(seconds)) {
    throw InputError(quoted_text(text) + " is not a time; write it like 90s, 5m or 1h30m");
  }
  if (seconds > kLongestDuration || static_cast<double>(seconds) <= 0) {
    throw InputError(quoted_text(text) + " is out of range; a time is above 0 and at most 1e9 seconds");
  }
  return static_cast<double>(seconds);
}

double parse_real(std::string_view text) {
  std::string_view rest = trimmed(text);
  const bool negative = rest.starts_with('-');
  if (negative || rest.starts_with('+')) rest.remove_prefix(1);
  const bool hex = rest.starts_with("0x") || rest.starts_with("0X");
  if (hex) rest.remove_prefix(2);
  double value = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value,
                                            hex ? std::chars_format::hex : std::chars_format::general);
  if (error == std::errc::result_out_of_range) {
    throw InputError(quoted_text(text) + " is outside the range of f64");
  }
  if (error != std::errc{} || end != rest.data() + rest.size() || rest.starts_with('-') ||
      (hex && !std::isfinite(value))) {
    throw InputError(quoted_text(text) + " is not a number; write it like 0.5, -1e-5, 0x1.8p3, inf or nan");
  }
  return negative ? -value : value;
}

bool looks_like_real(std::string_view text) {
  const std::string word = folded(text);
  return word == "inf" || word == "infinity" || word == "nan" ||
         (!word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) == 0);
}

std::string with_commas(Index count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > (count < 0 ? 1 : 0); at -= 3) {
    digits.insert(static_cast<std::size_t>(at), ",");
  }
  return digits;
}

std::string counted(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string describe_bytes(double bytes) {
  for (const char* unit : {"B", "KiB", "MiB", "GiB", "TiB"}) {
    if (bytes < 1024) return fmt::format("{:.4g} {}", bytes, unit);
    bytes /= 1024;
  }
  return fmt::format("{:.4g} PiB", bytes);
}

std::string describe_duration(double seconds) {
  if (seconds < 60) return fmt::format("{:.1f}s", seconds);
  const auto whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

}  // namespace ulpfuzz
