// A target that a test writes as a lambda, and runs in its own process.
#pragma once

#include <functional>

#include "check/harness.hpp"

namespace ulpfuzz::test {

class OwnTarget {
 public:
  using Body = std::function<void(const ulpfuzz_call&)>;

  OwnTarget(const std::string& op, std::vector<std::string> dtypes, Body body)
      : body_(std::move(body)),
        target_{.name = "own." + op,
                .op = op,
                .dtypes = std::move(dtypes),
                .abi = {.layouts = ULPFUZZ_ANY_LAYOUT, .self = this, .prepare = prepare, .run = run}},
        harness_(target_) {}
  OwnTarget(const OwnTarget&) = delete;
  OwnTarget& operator=(const OwnTarget&) = delete;

  const Harness& harness() const { return harness_; }

  // A body for contiguous operands. The result is rounded to their dtype.
  static Body mapping(const std::function<double(double)>& function) {
    return [function](const ulpfuzz_call& call) {
      const ulpfuzz_tensor& x = *call.operands[0];
      const auto dtype = static_cast<DType>(x.dtype);
      for (Index i = 0; i < x.shape[0] * x.shape[1]; ++i) {
        const double input = decode(dtype, load_bits(dtype, static_cast<const std::byte*>(x.data), i));
        store_bits(dtype, static_cast<std::byte*>(call.operands[1]->data), i, encode(dtype, function(input)));
      }
    };
  }

 private:
  static std::int32_t prepare(const void* self, const ulpfuzz_call* /*call*/, ulpfuzz_prepared* prepared,
                              ulpfuzz_message* /*why*/) {
    prepared->plan = const_cast<void*>(self);
    return ULPFUZZ_OK;
  }

  static std::int32_t run(void* plan, const ulpfuzz_call* call, ulpfuzz_message* /*why*/) {
    static_cast<const OwnTarget*>(plan)->body_(*call);
    return ULPFUZZ_OK;
  }

  Body body_;
  Target target_;
  Harness harness_;
};

}  // namespace ulpfuzz::test
