#include "kernels/runtime/supervisor_builds.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/names.hpp"
#include "core/process.hpp"
#include "core/random.hpp"

namespace ulpfuzz {

std::string key_of_source(const TargetSource& source) {
  return fmt::format("{:016x}", hash_text(fmt::format("{}\n{}", source.file, fmt::join(source.flags, "\n"))));
}

std::filesystem::path folder_of_supervisors_build(const TargetSource& source) {
  const std::string key = key_of_source(source);
  for (const std::string& line : split(variable_named(kBuildsVariable), '\n')) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return {};
}

}  // namespace ulpfuzz
