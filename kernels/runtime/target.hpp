// One implementation of an op, as its module describes it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/case.hpp"
#include "core/contract.hpp"
#include "kernels/runtime/device.hpp"
#include "ulpfuzz/plugin.h"

namespace ulpfuzz {

struct OptionSpec {
  std::string name;
  std::vector<std::string> choices;  // if empty, a count from `low` to `high`
  Index low = 0;
  Index high = 0;
  Index default_value = 0;

  // A choice's number, or the count. Throws InputError.
  Index parse(std::string_view text) const;
  std::string spell(Index value) const;
};

// plugin.h explains this and the next.
struct DimLimit {
  std::string dim;
  Index low = 0;
  Index high = 0;
  Index multiple_of = 0;
  bool power_of_two = false;
  std::vector<Index> one_of;
  std::string equal_to;
};

// The real axes that a target of an op on rows takes. Only Python's targets have any.
struct AxesLimits {
  std::vector<Index> ranks;  // if empty, it takes only the op's own axes
  bool any_place = false;    // an axis of the columns need not be among the last
  bool several = false;      // the columns may have more than one axis
  std::string option;        // one that transposes the op's own axes, and keeps its default beside real ones
};

struct TargetLimits {
  std::vector<DimLimit> dims;
  std::vector<std::string> fixed_attributes;
  std::vector<std::string> needed_operands;
  std::vector<std::string> unused_operands;
  std::vector<std::string> in_place;
  AxesLimits axes;
  bool broadcasts_updated =
      false;  // it can read an updated operand as a broadcast one, as a product does a bias
};

// A kernel whose name holds this text runs that algorithm.
struct AlgorithmSign {
  std::string in_name;
  Algorithm algorithm = Algorithm::direct;
};

// The kind of worker that can run a target. Python's brings its own copies of the CUDA libraries.
enum class WorkerKind { native, python };

struct Target {
  std::string name;
  std::string op;
  std::string summary;
  DeviceKind device = DeviceKind::cpu;
  std::vector<std::string> dtypes;
  std::vector<OptionSpec> options;
  ulpfuzz_target abi{};
  ulpfuzz_module module{};
  TargetLimits limits;
  TargetSource source;
  WorkerKind worker_kind = WorkerKind::native;
  std::vector<AlgorithmSign> algorithm_signs;  // for libraries that hide their choice; first match wins

  // Planted targets have deliberate bugs, and are left out unless named.
  bool planted() const { return name.starts_with("planted."); }
  bool takes(const Layout& layout) const;

  // Nothing if the target has no signs, or the launches were not traced.
  std::optional<Algorithm> algorithm_shown_by(const std::vector<Launch>& launches) const;
};

// Both throw EnvironmentError if the module was built for another ABI, or describes a target badly.
std::vector<Target> read_module(const ulpfuzz_module& module);
std::vector<Target> load_module(const std::filesystem::path& file);

std::string text_of(const ulpfuzz_message& message);

}  // namespace ulpfuzz
