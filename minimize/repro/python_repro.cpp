#include "minimize/repro/python_repro.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <list>
#include <map>
#include <nlohmann/json.hpp>

#include "check/runs.hpp"
#include "core/files.hpp"
#include "core/names.hpp"
#include "findings/repro_details.hpp"
#include "kernels/runtime/status.hpp"
#include "minimize/repro/expectation.hpp"
#include "minimize/repro/operand_source.hpp"
#include "reference/op/real_axes.hpp"
#include "worker/python/bridge.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr Index kMostExceptionsInPython = 32;
constexpr Index kMostValuesInPython = 1024;

std::vector<Index> listed_axes(const Axes& axes) { return {axes.begin(), axes.end()}; }

// Text that Python's `float` or `int` reads back exactly.
std::string python_number(double value) { return fmt::format("{}", value); }

// Empty if no number gives these bits, as for a NaN with a payload or a sign.
std::string python_element(DType dtype, std::uint64_t bits) {
  constexpr double kLargestExactInteger = 0x1p53;
  const double value = decode(dtype, bits);
  if (is_integer(dtype)) return std::fabs(value) < kLargestExactInteger ? fmt::format("{:.0f}", value) : "";
  if (std::isnan(value)) return bits == format_of(dtype).quiet_nan_bits() && size_of(dtype) > 1 ? "nan" : "";
  if (std::isinf(value) || dtype == DType::f64) return python_number(value);
  // The array libraries round to f32 first, so the short literal must survive being rounded twice.
  const std::string shortest = number_literal(value, dtype);
  const bool survives = round_to(dtype, round_to(DType::f32, std::stod(shortest))) == value;
  return survives ? shortest : python_number(value);
}

// {"common", "exceptions"} or {"listed"}; null if nothing short gives the values.
Json short_values(const TensorView& tensor) {
  bool is_exact = true;
  const auto text_of_bits = [&](std::uint64_t bits) {
    std::string text = python_element(tensor.dtype, bits);
    is_exact = is_exact && !text.empty();
    return text;
  };
  const auto text_at = [&](Index position) {
    return text_of_bits(tensor.bits_at(coordinates_at(tensor.shape(), position)));
  };
  Json values;
  if (const auto common = common_value(tensor, kMostExceptionsInPython)) {
    Index usual = 0;
    while (std::ranges::count(common->second, usual) > 0) ++usual;
    values = {{"common", text_at(usual)}, {"exceptions", Json::array()}};
    for (const Index position : common->second) {
      values["exceptions"].push_back(
          {{"at", listed_axes(coordinates_at(tensor.shape(), position))}, {"value", text_at(position)}});
    }
  } else if (tensor.size() <= kMostValuesInPython) {
    for (Index position = 0; position < tensor.size(); ++position)
      values["listed"].push_back(text_at(position));
  }
  return is_exact ? values : Json();
}

class PythonReproWriter {
 public:
  PythonReproWriter(const Harness& harness, const Case& test_case, const Violation& violation,
                    const ReproSettings& settings)
      : harness_(harness),
        case_(test_case),
        violation_(violation),
        settings_(settings),
        arena_(context_.queue(harness_.target().device)),
        host_runs_(harness_, test_case, context_, arena_) {}

  fs::path write(const fs::path& folder) {
    const std::string& operand = violation_.operand;
    if (!operand.empty() && harness_.op().access(case_, case_.operand_number(operand)) == Access::absent)
      throw UnsupportedCase("this case has no " + operand);
    host_runs_.make_inputs();
    const Json answer = ask_python(request());
    if (answer.contains("unsupported")) throw UnsupportedCase(text_from(answer["unsupported"]));
    for (const auto& [name, tensor] : side_files_) write_file_atomically(folder / name, packed(tensor));
    for (const Json& copy : answer.at("copies"))
      write_file_atomically(folder / text_from(copy.at("to")),
                            read_file(text_from(copy.at("from")), kAnySize));
    const fs::path path = folder / (settings_.name + ".py");
    write_file_atomically(path, text_from(answer.at("source")));
    return path;
  }

 private:
  static constexpr Index kLargestSideFile = Index{1} << 30;
  static constexpr Index kAnySize = std::numeric_limits<Index>::max();

  static std::string packed(const TensorView& tensor) {
    std::string bytes(static_cast<std::size_t>(tensor.size() * size_of(tensor.dtype)), '\0');
    copy_elements(tensor,
                  {tensor.dtype, lay_out(tensor.shape(), {}), reinterpret_cast<std::byte*>(bytes.data())});
    return bytes;
  }

  Json request() {
    Json json{{"type", "repro"},
              {"number", python_number_of(harness_.target())},
              {"source", case_.source.file},
              {"name", settings_.name},
              {"title", repro_title(case_, violation_, settings_)},
              {"remarks", settings_.remarks},
              {"modules", kCopiedModules},
              {"kind", name_of(violation_.kind)},
              {"symptom", violation_.symptom},
              {"summary", violation_.summary},
              {"operand", violation_.operand},
              {"attempts", settings_.attempts},
              {"runs", runs_to_compare(settings_)},
              {"seconds", seconds_until_hang(harness_, case_, settings_)},
              {"garbage", {garbage(kNanPoison), garbage(kFinitePoison)}}};
    if (const std::optional<GuardPage> page = guard_page_in(violation_.symptom)) {
      json["guard_page"] = {{"is_after", page == GuardPage::after},
                            {"between", kBytesBetweenGuardPages},
                            {"guard", kBytesOfAGuardPage}};
    }
    const Tensors outputs = run_if_harmless();
    json["call"] = call_json(harness_, case_, arena_, "");
    json["earlier"] = earlier_json();
    if (violation_.kind == Kind::batch_dependent) add_row_alone(json);
    if (violation_.kind == Kind::wrong || violation_.kind == Kind::spike ||
        violation_.kind == Kind::nonfinite)
      json["element"] = element_json(outputs);
    return json;
  }

  Json earlier_json() {
    require_few(settings_.earlier);
    Json calls = Json::array();
    for (std::size_t i = 0; i < settings_.earlier.size(); ++i) {
      const EarlierCall& call = settings_.earlier[i];
      const Harness& harness = harness_for(call.test_case.target);
      const std::string name = earlier_call_name(settings_.earlier, i);
      Arena& arena = other_arenas_.emplace_back(context_.queue(harness.target().device));
      HostRuns(harness, call.test_case, context_, arena).make_inputs();
      calls.push_back({{"name", name},
                       {"number", python_number_of(harness.target())},
                       {"times", call.times},
                       {"shares_memory", shares_memory(harness_, call, case_)},
                       {"call", call_json(harness, call.test_case, arena, name + "_")}});
    }
    return calls;
  }

  static Json garbage(Poison poison) {
    return {{"output", static_cast<int>(poison.output)}, {"padding", static_cast<int>(poison.padding)}};
  }

  // Runs the target, unless that would kill or corrupt this process. The run also tells the Python package in
  // what form the function returns its results.
  Tensors run_if_harmless() {
    const bool throws = violation_.kind == Kind::crash && violation_.symptom == "error";
    const bool is_fatal = violation_.kind == Kind::hang || (violation_.kind == Kind::crash && !throws);
    if (is_fatal || is_stray_write(violation_)) return {};
    try {
      host_runs_.execute(kNanPoison, kFirstRun);
    } catch (const TargetFailure&) {
      if (!throws) throw;
      return {};
    }
    return arena_.outputs(kFirstRun);
  }

  std::vector<Index> place_in_output(const Case& test_case, const Axes& at) const {
    return listed_axes(
        real_coordinates(harness_.op(), test_case, test_case.operand_number(violation_.operand), at));
  }

  Json element_json(const Tensors& outputs) const {
    const ExpectedElement element =
        expected_element(harness_.op(), case_, violation_, settings_, host_runs_.contract(), arena_.inputs(),
                         [&] { return outputs; });
    Json json{{"at", place_in_output(case_, element.at)},
              {"value", python_number(element.value)},
              {"allowed", python_number(element.allowed)},
              {"out_of_range", Json::array()}};
    for (const double value : element.out_of_range) json["out_of_range"].push_back(python_number(value));
    return json;
  }

  void add_row_alone(Json& json) {
    const Op& op = harness_.op();
    const RowAlone alone = row_alone(op, case_, violation_);
    json["at"] = place_in_output(case_, alone.at);
    json["at_alone"] = place_in_output(alone.test_case, alone.at_alone);
    Tensors inputs = arena_.inputs();
    for (int index = 0; index < std::ssize(inputs); ++index) {
      if (const auto rows = op.axis_with(index, DimRole::row); rows && inputs[index].present())
        inputs[index] = inputs[index].slice(*rows, alone.row, 1);
    }
    Arena& arena = other_arenas_.emplace_back(context_.queue(harness_.target().device));
    HostRuns(harness_, alone.test_case, context_, arena).take_inputs(inputs);
    json["call_alone"] = call_json(harness_, alone.test_case, arena, "alone_");
  }

  Json values_json(TensorView tensor, const std::string& stem) {
    for (int axis = 0; axis < tensor.shape().rank(); ++axis) {
      if (tensor.geometry.strides[axis] == 0) tensor = tensor.slice(axis, 0, 1);
    }
    if (Json values = short_values(tensor); !values.is_null()) return values;
    if (tensor.size() * size_of(tensor.dtype) > kLargestSideFile)
      throw UnsupportedCase("an input would need a file of over 1 GiB; `ulpfuzz replay` shows the finding");
    const std::string name = (settings_.passing ? settings_.name + "_" : "") + stem + ".bin";
    side_files_[name] = tensor;
    return {{"file", name}};
  }

  Json call_json(const Harness& harness, const Case& test_case, const Arena& arena,
                 const std::string& file_prefix) {
    Json json{{"operands", Json::array()},
              {"axes", names_in(test_case.axes)},
              {"dims", Json::object()},
              {"attributes", Json::object()},
              {"options", Json::object()}};
    const Placements placements = harness.placements(test_case);
    for (std::size_t index = 0; index < placements.size(); ++index) {
      const Access access = placements[index].access;
      const Geometry& geometry = placements[index].as_passed();
      if (access == Access::absent) continue;
      const std::string& name = test_case.operands[index].name;
      Json operand{{"name", name},
                   {"dtype", static_cast<int>(placements[index].dtype)},
                   {"shape", listed_axes(geometry.shape)},
                   {"strides", listed_axes(geometry.strides)},
                   {"offset", placements[index].offset},
                   {"memory_of", test_case.operands[index].memory_of},
                   {"is_read", is_read(access)},
                   {"is_written", is_written(access)}};
      if (is_read(access) && element_count(geometry.shape) > 0)
        operand["values"] = values_json(arena.input_as_passed(static_cast<int>(index)), file_prefix + name);
      json["operands"].push_back(std::move(operand));
    }
    for (const auto& [name, value] : test_case.dims) json["dims"][name] = value;
    for (const auto& [name, value] : test_case.attributes) json["attributes"][name] = python_number(value);
    for (const auto& [name, value] : test_case.options) json["options"][name] = value;
    return json;
  }

  const Harness& harness_;
  const Case& case_;
  const Violation& violation_;
  const ReproSettings& settings_;
  StreamContext context_;
  Arena arena_;
  HostRuns host_runs_;
  std::list<Arena> other_arenas_;  // they own the values that `side_files_` points to
  std::map<std::string, TensorView> side_files_;
};

}  // namespace

fs::path write_python_repro(const Harness& harness, const Case& test_case, const Violation& violation,
                            const fs::path& folder, const ReproSettings& settings) {
  return PythonReproWriter(harness, test_case, violation, settings).write(folder);
}

}  // namespace ulpfuzz
