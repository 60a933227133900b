#pragma once

#include <fmt/format.h>

#include "check/runs.hpp"
#include "minimize/repro/module_call.hpp"
#include "minimize/repro/operand_source.hpp"

namespace ulpfuzz {

// The C++ source for one call of the target, and for setting up its operands.
class CallText {
 public:
  // If `whole` is given, the inputs are row number `row` of that call's inputs.
  CallText(const Harness& harness, const Case& test_case, StreamContext& context, OperandStyle style,
           std::filesystem::path file_stem, const CallText* whole = nullptr, Index row = 0)
      : style_(style),
        file_stem_(std::move(file_stem)),
        arena_(context.queue(style.device)),
        host_runs_(harness, test_case, context, arena_),
        source_(source_of_call(harness, test_case, host_runs_)) {
    if (whole == nullptr) host_runs_.make_inputs();
    const Placements placements = harness.placements(test_case);
    const Tensors inputs = (whole != nullptr ? whole->arena_ : arena_).inputs();
    for (int index = 0; index < std::ssize(placements); ++index) {
      TensorView values = inputs[index];
      Axes origin = Axes::zeros(placements[index].geometry.shape.rank());
      if (const auto axis = harness.op().axis_with(index, DimRole::row); axis && whole != nullptr) {
        if (values.present()) values = values.slice(*axis, row, 1);
        origin[*axis] = row;
      }
      operands_.emplace_back(test_case.operands[index], test_case.seed, placements[index], values, origin,
                             style);
    }
  }

  const CallSource& source() const { return source_; }
  const Contract& contract() const { return host_runs_.contract(); }
  Tensors inputs() const { return arena_.inputs(); }
  Index workspace_bytes() const { return host_runs_.call().workspace_bytes(); }
  const OperandSource& operand(int index) const { return operands_[index]; }
  Index workspace_guard() const { return style_.guarded ? 4 * kBaseAlignment : 0; }

  Tensors run() {
    host_runs_.execute(kNanPoison, kFirstRun);
    return arena_.outputs(kFirstRun);
  }

  std::string setup() const {
    std::string text;
    std::string in_place;
    for (const OperandSource& each : operands_) {
      if (const std::optional<int>& input = each.placement().memory_of) {
        in_place += fmt::format("const View {0} = {1};  // in place\n", each.name(), operand(*input).name());
        if (style_.named)
          in_place += fmt::format("auto& {0}_host = {1}_host;\nauto* {0}_memory = {1}_memory;\n", each.name(),
                                  operand(*input).name());
      } else if (each.placement().access != Access::absent) {
        text += each.declare(file_stem_.string() + each.name() + ".bin");
      } else if (statement_has(each.name())) {
        text += fmt::format("const View {}{{}};\n", each.name());
      }
    }
    text += in_place;
    if (workspace_bytes() > 0) {
      text += fmt::format(
          "auto workspace_host = std::vector<std::uint8_t>({}, {});\n"
          "auto* workspace_memory = upload(workspace_host);\n"
          "void* workspace = workspace_memory + {};\n",
          workspace_bytes() + 2 * workspace_guard(), style_.guarded ? "old_workspace" : "0xff",
          workspace_guard());
    } else if (statement_has("workspace")) {
      text += "void* workspace = nullptr;\n";
    }
    return statement_has("stream") ? text + "void* stream = nullptr;\n" : text;
  }

  std::string setup_and_call() const { return setup() + source_.statement + "\n"; }

  std::string release() const {
    if (!style_.named || style_.guard_page) return "";
    return for_each_operand("free_bytes({0}_memory);\n") +
           (workspace_bytes() > 0 ? "free_bytes(workspace_memory);\n" : "");
  }

  // Puts back what the memory held before the call.
  std::string restore() const {
    std::string text = for_each_operand("upload({0}_host, {0}_memory);\n");
    if (workspace_bytes() == 0) return text;
    return text + (style_.device == DeviceKind::gpu
                       ? "must_succeed(cudaMemset(workspace, 0xff, workspace_host.size()));\n"
                       : "std::memset(workspace, 0xff, workspace_host.size());\n");
  }

  // Declares `after`, the whole of NAME_host as the call left it.
  static std::string fetch_all(const std::string& name) {
    return fmt::format(
        "auto after = {0}_host;\ncopy_bytes(after.data(), {0}_memory, after.size() * sizeof after[0]);\n",
        name);
  }

  // Declares `element`.
  std::string fetch_element(int index, const Axes& at) const {
    const OperandSource& output = operand(index);
    const Index offset = output.placement().geometry.offset_of(at);
    const std::string from =
        offset == 0 ? output.name() + ".data"
                    : fmt::format("static_cast<{}*>({}.data) + {}", output.type(), output.name(), offset);
    return fmt::format("{} element;\ncopy_bytes(&element, {}, sizeof element);\n", output.type(), from);
  }

 private:
  bool statement_has(std::string_view name) const {
    return source_.statement.find(name) != std::string::npos;
  }

  // `pattern` once for each operand that has memory of its own, with its name for {0}.
  std::string for_each_operand(std::string_view pattern) const {
    std::string text;
    for (const OperandSource& each : operands_) {
      if (each.placement().access != Access::absent && !each.placement().memory_of)
        text += fmt::format(fmt::runtime(pattern), each.name());
    }
    return text;
  }

  OperandStyle style_;
  std::filesystem::path file_stem_;
  Arena arena_;
  HostRuns host_runs_;
  CallSource source_;
  std::vector<OperandSource> operands_;
};

}  // namespace ulpfuzz
