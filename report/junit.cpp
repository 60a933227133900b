#include "report/junit.hpp"

#include "report/plain_text.hpp"

namespace ulpfuzz {
namespace {

// Valid UTF-8 with nothing that XML forbids, fit for an attribute too.
std::string xml_text(const std::string& bytes) {
  std::string valid = valid_utf8(bytes);
  for (const std::string_view forbidden : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (std::size_t at = 0; (at = valid.find(forbidden)) != std::string::npos;) valid.replace(at, 3, "?");
  }
  std::string text;
  for (const char letter : valid) {
    if (std::string_view("<>&\"\n\t").find(letter) != std::string_view::npos) {
      text += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      text += static_cast<unsigned char>(letter) < ' ' ? '?' : letter;
    }
  }
  return text;
}

}  // namespace

std::string junit_xml(const std::vector<Replayed>& results) {
  std::string cases;
  Index failures = 0;
  Index skipped = 0;
  double seconds = 0;
  for (const Replayed& result : results) {
    const std::string detail = xml_text(result.detail);
    std::string body =
        fmt::format("<system-out>{}{}{}</system-out>", result.status, detail.empty() ? "" : ": ", detail);
    if (result.fails_the_run) {
      body = fmt::format(R"(<failure message="{}">{}</failure>)", result.status, detail);
      ++failures;
    } else if (result.status == kNotChecked || result.status == "undecided" ||
               result.status == kUnconfirmed) {
      body = fmt::format(R"(<skipped message="{}{}{}"/>)", result.status, detail.empty() ? "" : ": ", detail);
      ++skipped;
    }
    cases += fmt::format(
        "    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n      {}\n    </testcase>\n",
        xml_text(result.target), xml_text(result.path), result.seconds, body);
    seconds += result.seconds;
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"ulpfuzz replay\" "
      "tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\" time=\"{:.3f}\">\n{}  "
      "</testsuite>\n</testsuites>\n",
      results.size(), failures, skipped, seconds, cases);
}

}  // namespace ulpfuzz
