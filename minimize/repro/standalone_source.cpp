// Puts the includes, helpers and definitions that a program needs in front of it.
#include <fmt/core.h>

#include "kernels/runtime/guard_page.hpp"
#include "minimize/repro/repro_source.hpp"

namespace ulpfuzz {
namespace {

constexpr std::string_view kViewText =
#include "kernels/api/ulpfuzz/view.hpp.text"
    ;

constexpr std::string_view kStandardIncludes = R"(#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>
)";

constexpr std::string_view kCudaIncludes = R"(#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#pragma nv_diag_suppress 177  // the target's headers have more than this call uses

)";

// These two give the same three functions, so that the rest of a repro is the same for either device.
constexpr std::string_view kHostMemory = R"(
void* allocate_bytes(std::size_t bytes) {
  if (void* memory = std::aligned_alloc(256, (bytes / 256 + 1) * 256)) return memory;
  throw std::bad_alloc();
}

void copy_bytes(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

void free_bytes(void* memory) { std::free(memory); }
)";

constexpr std::string_view kDeviceMemory = R"(
void must_succeed(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void* allocate_bytes(std::size_t bytes) {
  void* memory = nullptr;
  must_succeed(cudaMalloc(&memory, bytes > 0 ? bytes : 1));
  return memory;
}

void copy_bytes(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) must_succeed(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

void free_bytes(void* memory) { must_succeed(cudaFree(memory)); }
)";

constexpr std::string_view kHostGuardPages =
#include "kernels/runtime/host_guard_pages.hpp.text"
    ;

constexpr std::string_view kDeviceGuardPages =
#include "kernels/runtime/cuda/device_guard_pages.hpp.text"
    ;

// A format, for the kind of memory, its bytes, and those of a guard page.
constexpr std::string_view kUploadBesideGuardPage = R"(
// The memory after the values, or else that before them, is not mapped. They begin at a multiple of 256 bytes.
template <class T>
T* upload_beside_guard_page(bool is_after, const std::vector<T>& values) {{
  free_bytes(allocate_bytes(1));  // starts the device
  const auto& memory = *new auto(ulpfuzz::{0}_memory_between_guard_pages({1}, {2}));
  if (!memory) throw std::runtime_error("this device cannot have guard pages");
  return upload(values, memory.get() + (is_after ? ({1} - values.size() * sizeof(T)) / 256 * 256 : 0));
}}
)";

// A repro gets each of these only if its program has the name.
constexpr std::pair<std::string_view, std::string_view> kHelpers[] = {
    {"upload", R"(
// Copies the values to `memory`, or else to new memory that is aligned to 256 bytes.
template <class T>
T* upload(const std::vector<T>& values, void* memory = nullptr) {
  if (memory == nullptr) memory = allocate_bytes(values.size() * sizeof(T));
  copy_bytes(memory, values.data(), values.size() * sizeof(T));
  return static_cast<T*>(memory);
}
)"},
    {"upload_to", R"(
// Every call gets an operand at the same address, as in a loop that reuses its buffers.
template <class T>
T* upload_to(void*& buffer, const std::vector<T>& values) {
  return static_cast<T*>(buffer = upload(values, buffer));
}
)"},
    {"NarrowFloat", R"(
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
)"},
    {"Coded",
#include "core/format.hpp.text"
     R"(template <ulpfuzz::DType kDType>
struct Coded {
  std::uint8_t bits;
  explicit Coded(double value = 1) {
    std::uint64_t wide = 0;
    std::memcpy(&wide, &value, sizeof wide);
    bits = narrow(format_of(kDType), wide, ulpfuzz::Overflow::ieee);
    if (value != value && !format_of(kDType).has_nan()) bits = 255;
  }
  explicit operator float() const {
    const std::uint64_t wide = widen_finite_format(format_of(kDType), bits);
    double value = 0;
    std::memcpy(&value, &wide, sizeof value);
    return value;
  }
};
)"},
    {"with_garbage", R"(
template <class T>
std::vector<T> with_garbage(std::size_t count, int byte) {
  std::vector<T> values(count);
  std::memset(static_cast<void*>(values.data()), byte, count * sizeof(T));
  return values;
}
)"},
    {"read_elements", R"(
template <class T>
std::vector<T> read_elements(const char* name, std::size_t count) {
  std::vector<T> values(count);
  std::FILE* file = std::fopen(name, "rb");
  if (!file || std::fread(values.data(), sizeof(T), count, file) != count || std::fclose(file) != 0)
    throw std::runtime_error(std::string("cannot read ") + name + "; run this in its folder");
  return values;
}
)"},
    {"fill_by_recipe",
#include "core/fill_plan.hpp.text"
     R"(template <class T>
void fill_by_recipe(T* data, const ulpfuzz::FillPlan& plan) {
  for (std::int64_t i = 0; i < plan.count; ++i) {
    const auto [offset, site] = plan.locate(i, plan.rank);
    const std::uint64_t bits = element_bits(plan.recipe, plan.dtype, plan.key, site);
    std::memcpy(static_cast<void*>(data + offset), &bits, sizeof(T));
  }
}
)"},
    {"fill_shared_memory", R"(
__global__ void fill_shared(int byte, int count) {
  extern __shared__ volatile unsigned char all_shared[];
  for (int i = threadIdx.x; i < count; i += blockDim.x) all_shared[i] = byte;
}

// Shared memory keeps what the last kernel left there.
void fill_shared_memory(int byte) {
  cudaDeviceProp gpu;
  must_succeed(cudaGetDeviceProperties(&gpu, 0));
  const int count = gpu.sharedMemPerBlockOptin;
  must_succeed(cudaFuncSetAttribute(fill_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, count));
  fill_shared<<<gpu.multiProcessorCount, 512, count>>>(byte, count);
  must_succeed(cudaDeviceSynchronize());
}
)"},
    {"same_bits", R"(
bool same_bits(double left, double right) {
  return left != left ? right != right : left == right && std::signbit(left) == std::signbit(right);
}
)"},
};

}  // namespace

std::string standalone_source(const std::string& definitions, const std::string& program, DeviceKind device) {
  const bool on_gpu = device == DeviceKind::gpu;
  std::string helpers(on_gpu ? kDeviceMemory : kHostMemory);
  for (const auto& [name, text] : kHelpers) {
    if (program.find(name) != std::string::npos) helpers += text;
  }
  if (program.find("upload_beside_guard_page") != std::string::npos) {
    helpers += on_gpu ? kDeviceGuardPages : kHostGuardPages;
    helpers += fmt::format(kUploadBesideGuardPage, on_gpu ? "device" : "host", kBytesBetweenGuardPages,
                           kBytesOfAGuardPage);
  }
  return fmt::format(
      "// The test is at the end of this file, after the target's code and some helpers.\n{}{}\n{}{}"
      "using namespace ulpfuzz::api;\n{}\n// The test.\n\n{}",
      on_gpu ? kCudaIncludes : "", kStandardIncludes, kViewText, definitions, helpers, program);
}

}  // namespace ulpfuzz
