#include "fuzz/scoreboard/known_faults.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

namespace ulpfuzz {
namespace {

// Each text is a glob. They are as narrow as a fault allows, for what they match is kept from the count.
struct KnownFault {
  const char* target;
  const char* dtype;   // of the first operand
  const char* kernel;  // any that was launched
  std::vector<Kind> kinds;
  const char* setting = "*";  // any option or attribute, as NAME=VALUE
};

const std::vector<KnownFault>& known_faults() {
  using enum Kind;
  static const std::vector<KnownFault> faults{
      {"cublas*", "*f16", "*nvjet*splitK*", {wrong, spike}},
      {"cublas*", "*", "*nvjet*badd*", {wrong, spike, nonfinite}},
      {"cudnn.batch_norm", "*", "*", {wrong, spike}, "mode=persistent"},
      {"cudnn.conv2d*", "f16", "*fprop*wo_smem*", {wrong, nonfinite}},
      {"cudnn.conv2d*", "*", "*xmma*implicit_gemm*", {nonfinite}, "groups=@([2-9]|[1-9]+([0-9]))"},
      {"cudnn.conv2d*", "f32", "*winogradForwardData4x4*", {wrong, nonfinite}},
      {"cudnn.conv2d*", "*f16", "*splitKreduce*", {wrong, spike}},
      {"cudnn.conv2d_backward_data*", "f16", "*dgrad2d_alg1_1*", {wrong, spike}},
      {"cudnn.conv2d_backward_filter*", "*f16", "*depthwise_convolution_wgrad*", {wrong, spike}},
      {"cudnn.conv2d_backward_filter.graph", "bf16", "*tensorop_bf16*wgrad_optimized*", {wrong, spike}},
      {"cudnn.conv2d_backward_filter.graph", "f16", "*cutlass_*gemm_*f16*", {wrong, spike}},
      {"cudnn.conv2d_backward_filter.graph", "*", "*winogradWgrad*", {wrong, spike, nonfinite}},
      {"cudnn.softmax*", "*f16", "*softmax_fw_@(kernel|channel_4d)*", {wrong, spike, nonfinite}},
      {"cudnn.*softmax*", "f32", "*softmax_fw_channel_4d*", {spike}},
  };
  return faults;
}

bool matches(const char* glob, std::string_view text) {
  return fnmatch(glob, std::string(text).c_str(), FNM_EXTMATCH) == 0;
}

// Max pooling and log_softmax's gradient have no kernel of their own for it.
bool loses_minus_infinity(const Case& test_case, const Tensors& inputs) {
  if (!matches("cudnn.@(max_pool2d*|log_softmax_backward)", test_case.target) || inputs.empty()) return false;
  const TensorView& x = inputs[test_case.operand_number("x")];
  std::vector<double> values(static_cast<std::size_t>(x.size()));
  x.read(0, values);
  return std::ranges::count(values, -HUGE_VAL) > 0;
}

}  // namespace

bool is_known_fault(const Case& test_case, const CaseRun& run, const Violation& violation) {
  std::vector<std::string> settings{""};
  for (const auto& [name, value] : test_case.options) settings.push_back(fmt::format("{}={}", name, value));
  for (const auto& [name, value] : test_case.attributes)
    settings.push_back(fmt::format("{}={}", name, value));
  const auto is_this = [&](const KnownFault& fault) {
    return matches(fault.target, test_case.target) &&
           matches(fault.dtype, name_of(test_case.operands.front().dtype)) &&
           std::ranges::count(fault.kinds, violation.kind) > 0 &&
           std::ranges::any_of(run.outcome.launches,
                               [&](const Launch& each) { return matches(fault.kernel, each.kernel); }) &&
           std::ranges::any_of(settings,
                               [&](const std::string& each) { return matches(fault.setting, each); });
  };
  const bool is_value = violation.kind == Kind::wrong || violation.kind == Kind::nonfinite;
  return std::ranges::any_of(known_faults(), is_this) ||
         (is_value && loses_minus_infinity(test_case, run.inputs));
}

}  // namespace ulpfuzz
