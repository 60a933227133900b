#pragma once

#include <fmt/format.h>

#include "check/runs.hpp"
#include "minimize/repro/definitions.hpp"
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
    for (const OperandSource& each : operands_) {
      if (each.placement().access != Access::absent) {
        text += each.declare(file_stem_.string() + each.name() + ".bin");
      } else if (mentions(source_.statement, each.name())) {
        text += fmt::format("const View {}{{}};\n", each.name());
      }
    }
    std::vector<std::string> pointers;
    if (workspace_bytes() > 0 && style_.named) {
      text +=
          fmt::format("auto workspace_host = std::vector<std::uint8_t>({}, {});\n",
                      workspace_bytes() + 2 * workspace_guard(), style_.guarded ? "old_workspace" : "0xff");
      text += "auto* workspace_memory = upload(workspace_host);\n";
      pointers.push_back(fmt::format("*workspace = workspace_memory + {}", workspace_guard()));
    } else if (workspace_bytes() > 0) {
      pointers.push_back(
          fmt::format("*workspace = upload(std::vector<std::uint8_t>({}, 0xff))", workspace_bytes()));
    } else if (mentions(source_.statement, "workspace")) {
      pointers.emplace_back("*workspace = nullptr");
    }
    if (mentions(source_.statement, "stream")) pointers.emplace_back("*stream = nullptr");
    return pointers.empty() ? text : text + fmt::format("void {};\n", fmt::join(pointers, ", "));
  }

  std::string setup_and_call() const { return setup() + source_.statement + "\n"; }

  std::string release() const {
    if (!style_.named) return "";
    std::vector<std::string> pointers;
    for (const OperandSource& each : operands_) {
      if (each.placement().access != Access::absent) pointers.push_back(each.name() + "_memory");
    }
    if (workspace_bytes() > 0) pointers.emplace_back("workspace_memory");
    return fmt::format("release_all({});\n", fmt::join(pointers, ", "));
  }

  // Puts back what the memory held before the call.
  std::string restore() const {
    const bool on_gpu = style_.device == DeviceKind::gpu;
    std::string text;
    for (const OperandSource& each : operands_) {
      if (each.placement().access == Access::absent) continue;
      const std::string arguments =
          fmt::format("{0}_memory, {0}_host.data(), {0}_host.size() * sizeof {0}_host[0]", each.name());
      text += on_gpu ? "must_succeed(cudaMemcpy(" + arguments + ", cudaMemcpyHostToDevice));\n"
                     : "std::memcpy(" + arguments + ");\n";
    }
    if (workspace_bytes() == 0) return text;
    return text + (on_gpu ? "must_succeed(cudaMemset(workspace, 0xff, workspace_host.size()));\n"
                          : "std::memset(workspace, 0xff, workspace_host.size());\n");
  }

  std::string copy_back(const std::string& to, const std::string& from, const std::string& bytes) const {
    return style_.device == DeviceKind::gpu
               ? fmt::format("must_succeed(cudaMemcpy({}, {}, {}, cudaMemcpyDeviceToHost));\n", to, from,
                             bytes)
               : fmt::format("std::memcpy({}, {}, {});\n", to, from, bytes);
  }

  // Declares `after`, the whole of NAME_host as the call left it.
  std::string fetch_all(const std::string& name) const {
    return fmt::format("auto after = {}_host;\n", name) +
           copy_back("after.data()", name + "_memory", "after.size() * sizeof after[0]");
  }

  // Declares `element`.
  std::string fetch_element(int index, const Axes& at) const {
    const OperandSource& output = operand(index);
    const Index offset = output.placement().geometry.offset_of(at);
    const std::string from =
        offset == 0 ? output.name() + ".data"
                    : fmt::format("static_cast<{}*>({}.data) + {}", output.type(), output.name(), offset);
    return output.type() + " element;\n" + copy_back("&element", from, "sizeof element");
  }

 private:
  OperandStyle style_;
  std::filesystem::path file_stem_;
  Arena arena_;
  HostRuns host_runs_;
  CallSource source_;
  std::vector<OperandSource> operands_;
};

}  // namespace ulpfuzz
