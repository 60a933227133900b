#include "cli/source_flags.hpp"

#include <algorithm>

#include "check/compile/build_text.hpp"
#include "check/compile/compiler_flags.hpp"
#include "core/json.hpp"
#include "kernels/runtime/sources.hpp"

namespace ulpfuzz::cli {

Flags SourceFlags::declare(const Flags& own) {
  const auto has = [&](std::string_view name) { return std::ranges::count(own, name, &Flag::name) > 0; };
  if (!has("--deadline") && !has("targets")) return {};
  return {{"--compiler-flags", &compiler_flags_, "FLAGS",
           "For a .cu or .cpp target, such as '-I include -DTILE=64'; may be repeated"},
          {"--source", &files_, "FILE", "A file of targets to use in place of the one that a case names"}};
}

void SourceFlags::apply() const {
  std::vector<std::string> flags;
  for (const std::string& text : compiler_flags_) {
    for (std::string& word : within("--compiler-flags", [&] { return split_flags(text); }))
      flags.push_back(std::move(word));
  }
  // Paths are made absolute, because a finding stores the flags and may be replayed from another folder.
  if (!flags.empty()) flags = with_absolute_paths(flags, std::filesystem::current_path());
  set_compiler_flags(flags);
  for (const std::string& file : files_) add_replacement({file, flags});
}

}  // namespace ulpfuzz::cli
