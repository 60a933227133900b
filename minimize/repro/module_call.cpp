#include "minimize/repro/module_call.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "check/compile/native_sources.hpp"
#include "check/compile/source_copies.hpp"
#include "core/files.hpp"
#include "kernels/runtime/status.hpp"
#include "minimize/repro/operand_source.hpp"

namespace ulpfuzz {
namespace {

constexpr std::string_view kModuleCaller = R"(#include <cfenv>

#include "repro_include/ulpfuzz/plugin.h"

// Loading code that was built with fast math turns on flush-to-zero.
const int kUsualFloatMode = std::fesetenv(FE_DFL_ENV);

ulpfuzz_tensor tensor_of(const char* name, int access, int dtype, int rank, ulpfuzz::api::View view) {
  ulpfuzz_tensor tensor{sizeof tensor, access, name, dtype, rank, {}, {}, 256, view.data};
  std::memcpy(tensor.shape, view.shape, sizeof tensor.shape);
  std::memcpy(tensor.strides, view.strides, sizeof tensor.strides);
  while (reinterpret_cast<std::uintptr_t>(view.data) % tensor.alignment != 0) tensor.alignment /= 2;
  return tensor;
}

// Calls a target of repro_module.so, which is made from the files in repro_source/.
void call_target(const char* name, std::vector<ulpfuzz_tensor> tensors, std::vector<ulpfuzz_setting> dims,
                 std::vector<ulpfuzz_setting> attributes, std::vector<ulpfuzz_setting> options,
                 int compute_capability, void* scratch, std::int64_t scratch_bytes) {
  ulpfuzz_message why{"the module has no such target, or it now needs a larger workspace"};
  const auto check = [&](int status) {
    std::fesetenv(FE_DFL_ENV);
    if (status == ULPFUZZ_FAILED) throw std::runtime_error(why.text);
    if (status != ULPFUZZ_OK) std::puts(why.text), std::fflush(stdout), std::_Exit(2);
  };
  const ulpfuzz_module* module = ulpfuzz_module_entry(ULPFUZZ_ABI_VERSION, &why);
  check(module == nullptr);
  const ulpfuzz_target* const* entry = module->targets;
  while (*entry != nullptr && std::strcmp((*entry)->name, name) != 0) ++entry;
  check(*entry == nullptr);

  static void* const lane = module->open_lane != nullptr ? module->open_lane() : nullptr;
  std::vector<const ulpfuzz_tensor*> operands;
  for (const ulpfuzz_tensor& tensor : tensors) operands.push_back(&tensor);
  operands.push_back(nullptr);
  const auto list = [](const auto& items) { return ulpfuzz_settings{items.data(), std::int64_t(items.size())}; };
  const ulpfuzz_call call{sizeof call, compute_capability, operands.data(), list(dims), list(attributes),
                          list(options), lane, nullptr, scratch};
  ulpfuzz_contract contract{sizeof contract, ULPFUZZ_F32, ULPFUZZ_F32};
  ulpfuzz_prepared prepared{sizeof prepared, nullptr, 0, &contract};
  check((*entry)->prepare((*entry)->self, &call, &prepared, &why));
  check(prepared.workspace_bytes > scratch_bytes);
  check((*entry)->run(prepared.plan, &call, &why));
#ifdef __CUDACC__
  // The plan may own memory that the kernels use, so they must finish before it is released.
  if (const cudaError_t status = cudaDeviceSynchronize()) throw std::runtime_error(cudaGetErrorString(status));
#endif
  if ((*entry)->release != nullptr) (*entry)->release(prepared.plan);
}
)";

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' && letter != '?';
    literal +=
        is_plain ? std::string(1, letter) : fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
  }
  return literal + '"';
}

std::string abi_constant(std::string_view name) {
  std::string constant = "ULPFUZZ_" + std::string(name);
  std::ranges::transform(constant, constant.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  return constant;
}

std::string module_statement(const Harness& harness, const Case& test_case, Index workspace_bytes) {
  constexpr const char* kAccesses[] = {"absent", "input", "output", "in_place"};
  const Target& target = harness.target();
  const Placements placements = harness.placements(test_case);
  Words tensors;
  for (std::size_t i = 0; i < placements.size(); ++i) {
    tensors.push_back(fmt::format("tensor_of(\"{0}\", {1}, {2}, {3}, {0})", test_case.operands[i].name,
                                  abi_constant(kAccesses[static_cast<int>(placements[i].access)]),
                                  abi_constant(name_of(placements[i].dtype)),
                                  placements[i].geometry.shape.rank()));
  }
  Words dims;
  for (const auto& [name, value] : test_case.dims)
    dims.push_back(fmt::format("{{{}, {}}}", string_literal(name), value));
  Words attributes;
  for (const auto& [name, value] : test_case.attributes)
    attributes.push_back(
        fmt::format("{{{}, 0, {}}}", string_literal(name), number_literal(value, DType::f64)));
  Words options;
  for (std::size_t i = 0; i < test_case.options.size(); ++i) {
    const auto& [name, text] = test_case.options[i];
    options.push_back(fmt::format("{{{}, {}, 0, {}}}", string_literal(name), target.options[i].parse(text),
                                  string_literal(text)));
  }
  return fmt::format("call_target({}, {{{}}},\n    {{{}}}, {{{}}}, {{{}}}, {}, {}, {});",
                     string_literal(target.abi.name), fmt::join(tensors, ",\n    "), fmt::join(dims, ", "),
                     fmt::join(attributes, ", "), fmt::join(options, ", "),
                     device(target.device).info().compute_capability,
                     workspace_bytes > 0 ? "workspace" : "nullptr", workspace_bytes);
}

std::string module_flag() { return std::string("./") + kBuiltModule; }

}  // namespace

CallSource source_of_call(const Harness& harness, const Case& test_case, const HostRuns& host_runs) {
  try {
    return host_runs.call().source();
  } catch (const UnsupportedCase&) {
    if (build_of(harness.target()) == nullptr) throw;
  }
  return {std::string(kModuleCaller),
          module_statement(harness, test_case, host_runs.call().workspace_bytes()), module_flag()};
}

bool calls_module(const CallSource& source) { return source.flags == module_flag(); }

std::string carry_module(const Target& target, const std::filesystem::path& folder) {
  const ModuleBuild& build = *build_of(target);
  const Words command = build.command();
  std::filesystem::create_directories(folder);
  for (const char* part : {kCopiedHeaders, command.empty() ? kBuiltModule : kCopiedSources}) {
    std::filesystem::copy(
        build.folder() / part, folder / part,
        std::filesystem::copy_options::recursive | std::filesystem::copy_options::overwrite_existing);
  }
  std::string text;
  for (const std::string& word : command) text += shell_word(word) + " ";
  return text.empty() ? text : text + "&& ";
}

}  // namespace ulpfuzz
