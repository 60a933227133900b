// What a kernel's launch function is given: typed pointers, dims, attributes and a stream.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ulpfuzz/call.hpp"

// CUDA's own, which its headers define.
// NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-identifier-naming)
struct CUstream_st;
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(*-reserved-identifier, cert-dcl*, readability-identifier-naming)

namespace ulpfuzz::api {

// The code that hooks a kernel up is at fault, and not the kernel. It ends the command, and is no finding.
struct Misuse : std::logic_error {
  explicit Misuse(const std::string& text) : std::logic_error("misuse: " + text) {}
};

namespace detail {

struct DTypeFacts {
  std::int32_t dtype;
  const char* name;
  std::size_t bytes;
};

inline DTypeFacts facts_of(std::int32_t dtype) {
  constexpr DTypeFacts kFacts[] = {{ULPFUZZ_F64, "f64", 8},
                                   {ULPFUZZ_F32, "f32", 4},
                                   {ULPFUZZ_F16, "f16", 2},
                                   {ULPFUZZ_BF16, "bf16", 2},
                                   {ULPFUZZ_E4M3, "e4m3", 1},
                                   {ULPFUZZ_E5M2, "e5m2", 1},
                                   {ULPFUZZ_BOOL, "bool", 1},
                                   {ULPFUZZ_I32, "i32", 4},
                                   {ULPFUZZ_I64, "i64", 8},
                                   {ULPFUZZ_E4M3FNUZ, "e4m3fnuz", 1},
                                   {ULPFUZZ_E5M2FNUZ, "e5m2fnuz", 1},
                                   {ULPFUZZ_E8M0, "e8m0", 1},
                                   {ULPFUZZ_E2M3, "e2m3", 1},
                                   {ULPFUZZ_E3M2, "e3m2", 1},
                                   {ULPFUZZ_E2M1, "e2m1", 1},
                                   {ULPFUZZ_I8, "i8", 1},
                                   {ULPFUZZ_U8, "u8", 1},
                                   {ULPFUZZ_I4, "i4", 1},
                                   {ULPFUZZ_U4, "u4", 1},
                                   {ULPFUZZ_I4X2, "i4x2", 1},
                                   {ULPFUZZ_U4X2, "u4x2", 1},
                                   {ULPFUZZ_E2M1X2, "e2m1x2", 1}};
  for (const DTypeFacts& facts : kFacts) {
    if (facts.dtype == dtype) return facts;
  }
  return {dtype, "an unknown dtype", 0};
}

// None for a type that may hold any dtype of its size, such as std::uint16_t or a library's own half.
template <class T>
constexpr std::int32_t dtype_of() {
  if (std::is_same_v<T, double>) return ULPFUZZ_F64;
  if (std::is_same_v<T, float>) return ULPFUZZ_F32;
  if (std::is_same_v<T, __half>) return ULPFUZZ_F16;
  if (std::is_same_v<T, __nv_bfloat16>) return ULPFUZZ_BF16;
  if (std::is_same_v<T, __nv_fp8_e4m3>) return ULPFUZZ_E4M3;
  if (std::is_same_v<T, __nv_fp8_e5m2>) return ULPFUZZ_E5M2;
  if (std::is_same_v<T, bool>) return ULPFUZZ_BOOL;
  if (std::is_same_v<T, int>) return ULPFUZZ_I32;
  return std::is_same_v<T, long> || std::is_same_v<T, long long> ? ULPFUZZ_I64 : ULPFUZZ_NO_DTYPE;
}

}  // namespace detail

// Valid only during the call that it was passed to. A name that the op lacks throws Misuse.
class KernelCall {
 public:
  // `may_be_absent` names the operands for which the kernel takes a null pointer.
  KernelCall(const ulpfuzz_call& call, void* stream, const std::vector<std::string>& may_be_absent)
      : call_(call), stream_(stream), may_be_absent_(may_be_absent) {}

  // T must be the operand's dtype, or void.
  template <class T>
  T* data(std::string_view operand) const {
    const ulpfuzz_tensor& found = take(operand);
    if constexpr (!std::is_void_v<T>)
      require_dtype(found, detail::dtype_of<std::remove_cv_t<T>>(), sizeof(T));
    return static_cast<T*>(found.data);
  }

  // For a launch that takes several dtypes.
  template <class T>
  bool is(std::string_view operand) const {
    static_assert(detail::dtype_of<T>() != ULPFUZZ_NO_DTYPE, "compare dtype(operand) with an ulpfuzz_dtype");
    return dtype(operand) == detail::dtype_of<T>();
  }

  std::int32_t dtype(std::string_view operand) const { return tensor(operand).dtype; }
  bool has(std::string_view operand) const { return tensor(operand).access != ULPFUZZ_ABSENT; }

  Index dim(std::string_view name) const {
    const ulpfuzz_setting& found = find("dim", call_.dims, name);
    asked_dims_ |= std::uint64_t{1} << (&found - call_.dims.items);
    return found.integer;
  }

  Index elements(std::string_view operand) const {
    Index count = 1;
    for (int axis = 0; axis < tensor(operand).rank; ++axis) count *= size(operand, axis);
    return count;
  }

  // An axis below 0 counts from the end. Strides are in elements.
  Index size(std::string_view operand, int axis) const {
    asked_dims_ = ~std::uint64_t{0};
    return along(tensor(operand), &ulpfuzz_tensor::shape, axis);
  }
  Index stride(std::string_view operand, int axis) const {
    return along(tensor(operand), &ulpfuzz_tensor::strides, axis);
  }

  double attribute(std::string_view name) const { return find("attribute", call_.attributes, name).real; }
  Index option(std::string_view name) const { return find("option", call_.options, name).integer; }
  std::string_view choice(std::string_view name) const { return find("option", call_.options, name).text; }
  CUstream_st* stream() const { return static_cast<CUstream_st*>(stream_); }
  void* workspace() const { return call_.workspace; }
  int compute_capability() const { return call_.compute_capability; }

  // After the launch. A kernel cannot be blamed for ignoring what it was never given.
  void require_all_was_asked_for() const {
    for (Index i = 0; i < call_.dims.count; ++i) {
      const std::string_view name = call_.dims.items[i].name;
      if ((name == "batch" || name == "heads") && call_.dims.items[i].integer != 1 &&
          (asked_dims_ >> i & 1) == 0)
        throw Unsupported("its launch never asks for " + std::string(name) + ", which must then be 1");
    }
    for (int i = 0; asked_for_an_output_ && call_.operands[i] != nullptr; ++i) {
      const ulpfuzz_tensor& operand = *call_.operands[i];
      if (operand.access == ULPFUZZ_ABSENT || (asked_operands_ >> i & 1) != 0) continue;
      throw Misuse("the launch never asks for the data of " + std::string(operand.name) +
                   "; if that is optional and the kernel has none, name it in .without");
    }
  }

 private:
  static Misuse unknown(const char* what, std::string_view name, const std::string& valid) {
    return Misuse("there is no " + std::string(what) + " '" + std::string(name) +
                  "' (valid:" + (valid.empty() ? " none" : valid) + ")");
  }

  static const ulpfuzz_setting& find(const char* what, const ulpfuzz_settings& settings,
                                     std::string_view name) {
    for (Index i = 0; i < settings.count; ++i) {
      if (settings.items[i].name == name) return settings.items[i];
    }
    std::string valid;
    for (Index i = 0; i < settings.count; ++i) valid.append(" ").append(settings.items[i].name);
    throw unknown(what, name, valid);
  }

  int number_of(std::string_view operand) const {
    for (int i = 0; call_.operands[i] != nullptr; ++i) {
      if (call_.operands[i]->name == operand) return i;
    }
    std::string valid;
    for (int i = 0; call_.operands[i] != nullptr; ++i) valid.append(" ").append(call_.operands[i]->name);
    throw unknown("operand", operand, valid);
  }

  const ulpfuzz_tensor& tensor(std::string_view operand) const { return *call_.operands[number_of(operand)]; }

  const ulpfuzz_tensor& take(std::string_view operand) const {
    const ulpfuzz_tensor& found = tensor(operand);
    asked_operands_ |= std::uint64_t{1} << number_of(operand);
    if (found.access == ULPFUZZ_OUTPUT || found.access == ULPFUZZ_IN_PLACE) asked_for_an_output_ = true;
    bool is_expected = found.access != ULPFUZZ_ABSENT;
    for (const std::string& name : may_be_absent_) is_expected = is_expected || name == operand;
    if (is_expected) return found;
    throw Misuse(
        "the launch asks for " + std::string(operand) +
        ", which this case leaves out; name it in .with, or in .optional if the kernel takes a null pointer");
  }

  static void require_dtype(const ulpfuzz_tensor& operand, std::int32_t asked, std::size_t bytes) {
    const detail::DTypeFacts actual = detail::facts_of(operand.dtype);
    const bool is_known = asked != ULPFUZZ_NO_DTYPE;
    if (operand.access == ULPFUZZ_ABSENT || (is_known ? asked == actual.dtype : bytes == actual.bytes))
      return;
    throw Misuse("the launch asks for " + std::string(operand.name) + " as " +
                 (is_known ? detail::facts_of(asked).name : "a type of " + std::to_string(bytes) + " bytes") +
                 ", but it is " + actual.name + "; the type must match .dtypes");
  }

  static Index along(const ulpfuzz_tensor& operand, Index (ulpfuzz_tensor::*field)[ULPFUZZ_MAX_RANK],
                     int axis) {
    if (axis < -operand.rank || axis >= operand.rank)
      throw Misuse(std::string(operand.name) + " has no axis " + std::to_string(axis));
    return (operand.*field)[axis < 0 ? axis + operand.rank : axis];
  }

  const ulpfuzz_call& call_;
  void* stream_;
  const std::vector<std::string>& may_be_absent_;
  mutable std::uint64_t asked_dims_ = 0;  // a bit for each, as in the next
  mutable std::uint64_t asked_operands_ = 0;
  mutable bool asked_for_an_output_ = false;
};

}  // namespace ulpfuzz::api
