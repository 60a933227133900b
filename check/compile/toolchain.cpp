#include "check/compile/toolchain.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "check/compile/build_text.hpp"
#include "check/compile/compiler_flags.hpp"
#include "core/error.hpp"
#include "core/json.hpp"
#include "core/names.hpp"
#include "kernels/runtime/device.hpp"

namespace ulpfuzz {
namespace {

// With no GPU a file can still be compiled, and its targets listed.
constexpr int kCapabilityWithNoGpu = 90;

constexpr const char* kCompilerVariables[] = {
    "CPATH",      "C_INCLUDE_PATH",     "CPLUS_INCLUDE_PATH", "LIBRARY_PATH",
    "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"};

Words places_of_nvcc() {
  Words places{"nvcc"};
  for (const std::string& home :
       {variable_named("CUDA_HOME"), variable_named("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!home.empty()) places.push_back(home + "/bin/nvcc");
  }
  return places;
}

std::string version_of(const std::filesystem::path& compiler, const Words& lead = {}) {
  Words command{compiler};
  command.insert(command.end(), lead.begin(), lead.end());
  command.emplace_back("--version");
  const ProgramRun run = run_program(command);
  if (!run.succeeded())
    throw EnvironmentError(
        fmt::format("`{} --version` {}. {}", compiler.string(), run.ending(), trimmed(run.err)));
  return run.out;
}

}  // namespace

Toolchain::Toolchain(const std::filesystem::path& file, const Words& user_flags)
    : language_(folded(file.extension().string()) == ".cu" ? Language::cuda
                : file.extension() == ".c"                 ? Language::c
                                                           : Language::cpp) {
  find_compiler(file, user_flags);
  choose_flags(user_flags);
}

void Toolchain::find_compiler(const std::filesystem::path& file, const Words& user_flags) {
  const bool is_c = language_ == Language::c;
  const char* variable = is_cuda() ? "CUDACXX" : is_c ? "CC" : "CXX";
  std::string chosen = variable_named(variable);
  if (!find_program(chosen)) {
    lead_ = within(variable, [&] { return split_flags(chosen); });
    chosen = lead_.empty() ? "" : lead_.front();
    if (!lead_.empty()) lead_.erase(lead_.begin());
  }
  const Words usual = is_cuda() ? places_of_nvcc()
                      : is_c    ? Words{"gcc", "cc", "clang"}
                                : Words{"g++", "c++", "clang++"};
  for (const std::string& place : chosen.empty() ? usual : Words{chosen}) {
    if (const std::optional<std::filesystem::path> found = find_program(place); found && program_.empty()) {
      program_ = *found;
      name_ = chosen.find('/') != std::string::npos ? program_ : program_.filename();
    }
  }
  const auto missing = [&](const std::string& what) {
    return EnvironmentError(fmt::format("cannot compile {}: {}", file.filename().string(), what));
  };
  if (program_.empty() && !chosen.empty())
    throw missing(fmt::format("{} is {}, and there is no such program", variable, quoted_text(chosen)));
  if (program_.empty()) {
    throw missing(is_cuda()
                      ? "nvcc is not on the PATH, in $CUDA_HOME or in /usr/local/cuda; install the CUDA "
                        "Toolkit, or set CUDACXX"
                      : fmt::format("{} is not on the PATH; install it, or set {}", usual.front(), variable));
  }
  if (is_cuda() && !has_flag(user_flags, {"-ccbin", "--compiler-bindir"}) &&
      variable_named("NVCC_CCBIN").empty() && variable_named("NVCC_PREPEND_FLAGS").empty() &&
      !find_program("g++"))
    throw missing("nvcc needs g++, which is not on the PATH");
}

void Toolchain::choose_flags(const Words& user_flags) {
  const auto add = [&](const Words& more) { flags_.insert(flags_.end(), more.begin(), more.end()); };
  add(lead_);
  if (language_ != Language::c && !has_flag(user_flags, {"-std", "--std"})) add({"-std=c++20"});
  const auto optimizes = [](const std::string& flag) {
    return flag.starts_with("-O") || flag.starts_with("--optimize");
  };
  // nvcc optimises device code in any case.
  if (!is_cuda() && std::ranges::none_of(user_flags, optimizes)) add({"-O2"});
  if (is_cuda() && !has_flag(user_flags, {"-arch", "--gpu-architecture", "-gencode", "--generate-code"})) {
    const DeviceInfo& gpu = device(DeviceKind::gpu).info();
    add({fmt::format("-arch=sm_{}", gpu.usable() ? gpu.compute_capability : kCapabilityWithNoGpu)});
  }
  // Symbols are hidden, or a loaded library's function of the same name could replace the user's.
  add(is_cuda() ? Words{"-shared", "-Xcompiler=-fPIC,-fvisibility=hidden"}
                : Words{"-shared", "-fPIC", "-fvisibility=hidden"});
  add(fast_math_macros(user_flags));

  std::vector<std::filesystem::path> library_folders;
  for (const PathFlag& flag : path_flags(user_flags, "/")) {
    if (flag.role == PathFlag::Role::library_folder) library_folders.push_back(flag.path);
  }
  if (is_cuda() &&
      std::ranges::any_of(user_flags, [](const std::string& flag) { return flag.starts_with("-l"); }))
    library_folders.push_back(std::filesystem::canonical(program_).parent_path().parent_path() / "lib64");
  add({"-Xlinker", "--no-undefined"});
  for (const std::filesystem::path& folder : library_folders) add({"-Xlinker", "-rpath=" + folder.string()});
  if (language_ == Language::c) add({"-Wl,--no-as-needed", "-lm"});
}

Words Toolchain::flags_to_look_for_quoted_headers_in(const std::string& folder) const {
  return is_cuda() ? Words{"-Xcompiler=-iquote," + folder} : Words{"-iquote", folder};
}

ProgramRun Toolchain::run(const Words& arguments, const std::filesystem::path& folder) const {
  Words command{program_};
  for (const Words& more : {flags_, arguments}) command.insert(command.end(), more.begin(), more.end());
  for (std::size_t at = 1; is_cuda() && at < command.size(); ++at) {
    if (command[at].find_first_of("$`") == std::string::npos) continue;
    throw InputError(
        fmt::format("nvcc would let a shell expand {}; a flag cannot hold $ or `", quoted_text(command[at])));
  }
  return run_program(command, folder);
}

std::string Toolchain::identity() const {
  std::string text = program_.string() + "\n" + version_of(program_, lead_);
  if (const std::optional<std::filesystem::path> host = is_cuda() ? find_program("g++") : std::nullopt)
    text += version_of(*host);
  for (const char* variable : kCompilerVariables) text += variable_named(variable) + "\n";
  return text;
}

}  // namespace ulpfuzz
