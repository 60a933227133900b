#include <sys/mman.h>

#include <cmath>
#include <thread>

#include "kernels/planted/planted.hpp"

namespace ulpfuzz::api {
namespace {

constexpr Index kVector = 4;
constexpr Index kTile = 64;

float relu(float x) { return x < 0 ? 0 : x; }
Index size_of(const Call& call) { return call.dim("rows") * call.dim("cols"); }

// For contiguous operands.
template <class Function>
void apply(const Call& call, Index count, Function function) {
  const auto* x = static_cast<const float*>(call.view("x").data);
  auto* out = static_cast<float*>(call.view("out").data);
  for (Index i = 0; i < count; ++i) out[i] = function(x[i]);
}

// In double, so that the one mistake is the logarithm of a base that is not positive.
void exp_log_pow(const Call& call) {
  const auto* y = static_cast<const float*>(call.view("y").data);
  apply(call, size_of(call), [&](double x) { return static_cast<float>(std::exp2(*y++ * std::log2(x))); });
}

void swallows_nan(const Call& call) {
  apply(call, size_of(call), [](float x) { return std::fmax(x, 0.0F); });
}

void skips_tail(const Call& call) { apply(call, size_of(call) / kVector * kVector, relu); }
void past_end(const Call& call) { apply(call, (size_of(call) + kVector - 1) / kVector * kVector, relu); }

void clobbers_input(const Call& call) {
  apply(call, size_of(call), relu);
  std::copy_n(static_cast<const float*>(call.view("out").data), size_of(call),
              static_cast<float*>(call.view("x").data));
}

bool has_lone_tail(const Call& call) { return call.dim("cols") > kTile && call.dim("cols") % kTile == 1; }

// Touches a page that is surely not accessible, so that the fault does not depend on what lies near.
void illegal_address(const Call& call) {
  apply(call, size_of(call), relu);
  if (!has_lone_tail(call)) return;
  void* forbidden = mmap(nullptr, sizeof(float), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *static_cast<volatile float*>(forbidden) = 0;
}

void endless(const Call& call) {
  apply(call, size_of(call), relu);
  while (has_lone_tail(call)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

Registration plant(const std::string& op, const std::string& variant, const std::string& mistake,
                   void (*run)(const Call&)) {
  return Registration(planted(ULPFUZZ_CPU, op, variant, mistake, just_run(run), 0));
}

const Registration kTargets[] = {
    plant("pow", "exp_log", "computes exp2(y * log2(x)), which is NaN for x < 0", exp_log_pow),
    plant("relu", "swallows_nan", "fmax turns NaN into 0", swallows_nan),
    plant("relu", "skips_tail", "handles whole vectors of 4 only", skips_tail),
    plant("relu", "past_end", "stores a whole vector of 4 at the end", past_end),
    plant("relu", "clobbers_input", "leaves its result in x too", clobbers_input),
    plant("relu", "illegal_address", "faults when a row's last tile has one element", illegal_address),
    plant("relu", "endless", "never ends when a row's last tile has one element", endless),
};

}  // namespace
}  // namespace ulpfuzz::api
