// Puts the includes, helpers and definitions that a program needs in front of it.
#include <fmt/format.h>

#include "minimize/repro/definitions.hpp"
#include "minimize/repro/repro_source.hpp"

namespace ulpfuzz {
namespace {

constexpr std::string_view kViewText =
#include "kernels/api/ulpfuzz/view.hpp.text"
    ;

// Of these texts, a repro gets only what it uses.
constexpr std::string_view kHostHelpers = R"(
// A copy that is aligned to 256 bytes.
template <class T>
T* upload(const std::vector<T>& values) {
  void* memory = std::aligned_alloc(256, (values.size() * sizeof(T) / 256 + 1) * 256);
  if (memory == nullptr) throw std::bad_alloc();
  return static_cast<T*>(values.empty() ? memory : std::memcpy(memory, values.data(), values.size() * sizeof(T)));
}

// Every call gets an operand at the same address, as in a loop that reuses its buffers.
template <class T>
T* upload_to(void*& buffer, const std::vector<T>& values) {
  if (buffer == nullptr) buffer = upload(values);
  return static_cast<T*>(values.empty() ? buffer : std::memcpy(buffer, values.data(), values.size() * sizeof(T)));
}

template <class... Pointers>
void release_all(Pointers... pointers) {
  (std::free(pointers), ...);
}

template <class Bits, int kExponent, int kFraction>
struct NarrowFloat {
  static constexpr int kBias = (1 << (kExponent - 1)) - 1, kSign = 1 << (kExponent + kFraction);
  static constexpr int kBeyond = kExponent == 4 ? kSign - 1 : kSign - (1 << kFraction);  // e4m3 has no Inf
  Bits bits;
  explicit NarrowFloat(double value = 0) : bits(value != value ? kSign - 1 : kBeyond) {
    if (std::isfinite(value)) {
      const int exponent = std::fmax(std::logb(value), 1 - kBias);
      const double whole = std::rint(std::ldexp(std::fabs(value), kFraction - exponent));
      bits = std::fmin(((exponent + kBias - 1) << kFraction) + whole, kBeyond);
    }
    if (value == value && std::signbit(value)) bits |= kSign;
  }
  explicit operator float() const {
    const int rest = bits % kSign, field = rest >> kFraction ? rest >> kFraction : 1;
    float value = std::ldexp(rest - ((field - 1) << kFraction), field - kBias - kFraction);
    if (rest >= kBeyond) value = rest == kBeyond && kExponent != 4 ? INFINITY : NAN;
    return bits & kSign ? -value : value;
  }
};
)";

constexpr std::string_view kDeviceHelpers = R"(
void must_succeed(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T>
T* upload(const std::vector<T>& host) {
  T* device = nullptr;
  must_succeed(cudaMalloc(&device, host.size() * sizeof(T) + host.empty()));
  must_succeed(cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  return device;
}

// Every call gets an operand at the same address, as in a loop that reuses its buffers.
template <class T>
T* upload_to(void*& buffer, const std::vector<T>& host) {
  if (buffer == nullptr) buffer = upload(host);
  must_succeed(cudaMemcpy(buffer, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  return static_cast<T*>(buffer);
}

template <class... Pointers>
void release_all(Pointers... pointers) {
  (must_succeed(cudaFree(pointers)), ...);
}
)";

constexpr std::string_view kCommonHelpers = R"(
template <class T>
std::vector<T> with_garbage(std::size_t count, int byte) {
  std::vector<T> values(count);
  std::memset(static_cast<void*>(values.data()), byte, count * sizeof(T));
  return values;
}

template <class T>
std::vector<T> read_elements(const char* name, std::size_t count) {
  std::vector<T> values(count);
  std::FILE* file = std::fopen(name, "rb");
  if (!file || std::fread(values.data(), sizeof(T), count, file) != count || std::fclose(file) != 0)
    throw std::runtime_error(std::string("cannot read ") + name + "; run this in its folder");
  return values;
}

std::uint64_t split_mix(std::uint64_t h) {
  h += 0x9e3779b97f4a7c15;
  h = (h ^ h >> 30) * 0xbf58476d1ce4e5b9;
  h = (h ^ h >> 27) * 0x94d049bb133111eb;
  return h ^ h >> 31;
}

// A nearly normal number times 2^56.
std::int64_t near_normal(std::uint64_t h) {
  return (__builtin_popcountll(h) - 32) * (1ll << 54) + std::int64_t(split_mix(h) >> 10) - (1ll << 53);
}

bool same_bits(double left, double right) {
  return left != left ? right != right : left == right && std::signbit(left) == std::signbit(right);
}
)";

constexpr std::pair<const char*, const char*> kHeaderFor[] = {{"__half", "cuda_fp16.h"},
                                                              {"__nv_bfloat16", "cuda_bf16.h"},
                                                              {"__nv_fp8_e4m3", "cuda_fp8.h"},
                                                              {"__nv_fp8_e5m2", "cuda_fp8.h"},
                                                              {"memcpy", "cstring"},
                                                              {"memset", "cstring"},
                                                              {"memcmp", "cstring"},
                                                              {"aligned_alloc", "cstdlib"},
                                                              {"atexit", "cstdlib"},
                                                              {"signal", "csignal"},
                                                              {"_exit", "unistd.h"},
                                                              {"string", "string"},
                                                              {"NAN", "cmath"},
                                                              {"INFINITY", "cmath"},
                                                              {"fabs", "cmath"},
                                                              {"signbit", "cmath"},
                                                              {"isfinite", "cmath"},
                                                              {"fabsl", "cmath"},
                                                              {"ldexpl", "cmath"},
                                                              {"puts", "cstdio"},
                                                              {"FILE", "cstdio"},
                                                              {"vector", "vector"},
                                                              {"exception", "stdexcept"}};

// Without View::at if nothing calls it.
std::string view_text(std::string_view user) {
  std::string text(kViewText);
  const std::size_t member = text.find("\n\n  template");
  if (!mentions(user, "at")) text.erase(member, text.find("\n};", member) - member);
  return text;
}

}  // namespace

std::string standalone_source(const std::string& definitions, const std::string& program, DeviceKind device) {
  const std::string helpers =
      std::string(device == DeviceKind::gpu ? kDeviceHelpers : kHostHelpers).append(kCommonHelpers);
  const std::string ours = needed_definitions(helpers, program).text + "\n" + program;
  const std::string used = needed_definitions(definitions, ours).text + ours;
  Definitions theirs = needed_definitions(view_text(used) + "\n" + definitions, ours);
  for (const auto& [name, header] : kHeaderFor) {
    if (mentions(ours, name)) theirs.includes.insert(fmt::format("#include <{}>", header));
  }
  return fmt::format("{}\n\n{}using namespace ulpfuzz::api;\n\n{}", fmt::join(theirs.includes, "\n"),
                     theirs.text, ours);
}

}  // namespace ulpfuzz
