// A target together with its op, and the cases that the two admit.
#pragma once

#include <memory>
#include <optional>

#include "check/composite_op.hpp"
#include "check/limits/limits.hpp"
#include "core/json.hpp"
#include "kernels/runtime/placement.hpp"
#include "kernels/runtime/target.hpp"
#include "kernels/runtime/target_call.hpp"
#include "reference/judge/violation.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

using Signature = std::vector<DType>;  // one for each operand

constexpr double kMostWork = 0x1p42;

class Harness {
 public:
  explicit Harness(const Target& target);

  const Target& target() const { return target_; }
  const Op& op() const { return op_; }
  const std::vector<Signature>& signatures() const { return signatures_; }
  const Limits& limits() const { return *limits_; }
  const CompositeOp* pipeline() const { return pipeline_; }  // null for a target of one op

  // A copy with further limits on its dims, and with only these dtypes of its first operand, if any are
  // given. Throws InputError if no case is left.
  Harness narrowed(const std::vector<DimLimit>& dims, const std::vector<DType>& dtypes) const;

  // The dtype of each operand when the user names one dtype for the whole case.
  Signature usual_signature(DType main) const;

  // "f16", or a dtype for each operand: "f16,f16,f32".
  Signature parse_signature(std::string_view text) const;

  Case default_case() const;
  Placements placements(const Case& test_case) const;

  // Throws InputError if the op does not define the case, or if it is over the limits of work or memory.
  void validate(const Case& test_case) const;

  // Why the target will not take a valid case, as far as it can tell without a device.
  std::optional<std::string> refusal(const Case& test_case) const;

  // Like `refusal`, but it does not tell the watchdog of the case, nor ask the stages of a pipeline.
  std::optional<std::string> call_refusal(const Case& test_case) const;

  // The part of that which follows from the target's declaration. It runs none of the target's code.
  std::optional<std::string> declared_refusal(const Case& test_case) const;

  // Rough nanoseconds of one core to check the case. A model and not a clock, so that searches repeat.
  double cost(const Case& test_case) const;

  // The caller must still prepare the call. Throws UnsupportedCase for a pipeline.
  TargetCall call(const Case& test_case) const;

  // Learns how the work of a user's op grows with its dims. It runs the reference, so only a worker may.
  void measure_work() const;

 private:
  std::optional<std::string> declared_refusal(const Case& test_case, const Placements& placed) const;

  const Target& target_;
  const CompositeOp* pipeline_;
  const Op& op_;
  std::shared_ptr<const Limits> limits_;
  std::vector<Signature> signatures_;
};

const Harness& harness_for(std::string_view target);

void set_dtypes(Case& test_case, const Signature& signature);

// A complete, valid case from the JSON of a Case, in which all but the target may be left out.
Case case_from_json(const Json& json);

// The host memory that one case may need.
Index case_memory_limit();

// Throws InputError if `bytes` is over that limit.
void require_host_memory(double bytes);

// Makes it a hazard if the case is not one that the target was meant for.
void excuse_if_not_promised(const Op& op, const Case& test_case, Violation& violation);

}  // namespace ulpfuzz
