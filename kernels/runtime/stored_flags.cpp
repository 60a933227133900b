#include "kernels/runtime/stored_flags.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/names.hpp"
#include "core/process.hpp"

namespace ulpfuzz {
namespace {

using Names = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view word, Names names) { return std::ranges::count(names, word) > 0; }

bool has_only(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           punctuation.find(letter) != std::string_view::npos;
  });
}

// Names and numbers. A macro with brackets or quotes could put a call into the kernel's own source.
bool is_plain_value(std::string_view text) { return !text.starts_with('-') && has_only(text, "_.+-=,:"); }

// nvcc hands its arguments to a shell, and parts them at commas. An '@' brings in a file of more flags.
bool is_plain_path(std::string_view text) {
  const auto is_special = [](char letter) {
    return static_cast<unsigned char>(letter) < ' ' ||
           std::string_view("\"$`\\;&|<>,").find(letter) != std::string_view::npos;
  };
  return !text.starts_with('-') && !text.starts_with('@') && std::ranges::none_of(text, is_special);
}

// A source or object file is as visible to the user as the target's own file. The extension is checked so
// that the finding's file cannot be passed off as one.
bool is_code_file(std::string_view text) {
  return is_plain_path(text) &&
         is_one_of(std::filesystem::path(text).extension().string(),
                   {".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".cuh", ".o", ".a", ".so"});
}

bool are_trusted_switches(std::string_view text);

struct TrustedOptions {
  Names names;
  bool (*is_trusted_value)(std::string_view);
};

const TrustedOptions kTrustedOptions[] = {
    {{"-D",
      "-U",
      "-l",
      "-x",
      "-std",
      "--std",
      "--define-macro",
      "--undefine-macro",
      "--library",
      "-arch",
      "--gpu-architecture",
      "-code",
      "--gpu-code",
      "-gencode",
      "--generate-code",
      "-maxrregcount",
      "--maxrregcount",
      "-ftz",
      "--ftz",
      "-fmad",
      "--fmad",
      "-prec-div",
      "--prec-div",
      "-prec-sqrt",
      "--prec-sqrt",
      "-rdc",
      "--relocatable-device-code",
      "-cudart",
      "--cudart",
      "-default-stream",
      "--default-stream",
      "-diag-suppress",
      "--diag-suppress",
      "--threads"},
     is_plain_value},
    {{"-I", "-L", "-iquote", "-isystem", "--include-path", "--system-include", "--library-path"},
     is_plain_path},
    {{"-include", "--pre-include"}, is_code_file},
    {{"-Xcompiler", "--compiler-options", "-Xptxas", "--ptxas-options"}, are_trusted_switches}};

const TrustedOptions* trusted_option(std::string_view name) {
  const auto* found = std::ranges::find_if(
      kTrustedOptions, [&](const TrustedOptions& each) { return is_one_of(name, each.names); });
  return found != std::end(kTrustedOptions) ? found : nullptr;
}

// One word that is complete in itself, and names no file.
bool is_trusted_switch(std::string_view word) {
  if (!has_only(word, "_.+-=") || word.size() < 2 || word.front() != '-') return false;
  const std::string_view name = word.substr(0, word.find('='));
  if (std::string_view("OgmWD").find(word[1]) != std::string_view::npos) return name != "-mllvm";
  if (word[1] == 'f' && name == word) return !word.starts_with("-fplugin");
  return is_one_of(name, {"-w", "-v", "-G", "-pthread", "-pedantic", "-lineinfo", "--generate-line-info",
                          "-use_fast_math", "--use_fast_math", "--expt-relaxed-constexpr",
                          "--extended-lambda", "--expt-extended-lambda", "-ffp-contract", "-ffp-model",
                          "-fexcess-precision", "-fdenormal-fp-math", "-fvisibility", "-ftemplate-depth"});
}

bool are_trusted_switches(std::string_view text) {
  return std::ranges::all_of(split(text, ','), is_trusted_switch);
}

// `option` is a flag and, if it has one as a word of its own, its value.
bool is_trusted(const Words& option) {
  const std::string_view flag = option.front();
  if (!flag.starts_with('-')) return is_code_file(flag);
  if (const TrustedOptions* known = trusted_option(flag))
    return option.size() == 2 && known->is_trusted_value(option.back());
  if (const TrustedOptions* known = trusted_option(flag.substr(0, flag.find('='))))
    return known->is_trusted_value(flag.substr(flag.find('=') + 1));
  if (is_trusted_switch(flag)) return true;
  for (const std::string_view rpath : {"-Wl,-rpath,", "-Wl,-rpath="}) {
    if (flag.starts_with(rpath)) return is_plain_path(flag.substr(rpath.size()));
  }
  const TrustedOptions* joined = trusted_option(flag.substr(0, 2));  // as in -DTILE=64
  return joined != nullptr && joined->is_trusted_value(flag.substr(2));
}

// A flag that is not known here is taken to own the word after it, so the two are confirmed together.
std::vector<Words> options_in(const Words& flags) {
  std::vector<Words> options;
  for (std::size_t at = 0; at < flags.size(); ++at) {
    const std::string& flag = flags[at];
    Words& option = options.emplace_back(1, flag);
    if (at + 1 == flags.size() || !flag.starts_with('-') || flag.find('=') != std::string::npos) continue;
    if (trusted_option(flag) != nullptr || flag.starts_with("-X") ||
        (!is_trusted(option) && !flags[at + 1].starts_with('-')))
      option.push_back(flags[++at]);
  }
  return options;
}

}  // namespace

Words with_given_flags(const Words& stored, const Words& given) {
  const std::vector<Words> stored_options = options_in(stored);
  Words flags = stored;
  for (const Words& option : options_in(given)) {
    if (is_trusted(option) || std::ranges::count(stored_options, option) == 0)
      flags.insert(flags.end(), option.begin(), option.end());
  }
  return flags;
}

void refuse_untrusted_flags(const Words& flags, const Words& given) {
  const std::vector<Words> given_options = options_in(given);
  Words refused;
  for (const Words& option : options_in(flags)) {
    if (is_trusted(option) || std::ranges::count(given_options, option) > 0) continue;
    for (const std::string& word : option) {
      const bool is_printable = std::ranges::none_of(word, [](unsigned char each) { return each < ' '; });
      refused.push_back(is_printable ? shell_word(word) : quoted_text(word));
    }
  }
  if (refused.empty()) return;
  throw InputError(fmt::format(
      "the case holds compiler flags that could run a program; if you trust them, give them again: "
      "--compiler-flags={}",
      shell_word(fmt::format("{}", fmt::join(refused, " ")))));
}

}  // namespace ulpfuzz
