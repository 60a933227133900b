#include "core/dtype.hpp"

#include "core/names.hpp"

namespace ulpfuzz {
namespace {

// What other libraries and languages call them.
constexpr Spelling<DType> kAliases[] = {
    {"fp64", DType::f64},
    {"float64", DType::f64},
    {"double", DType::f64},
    {"fp32", DType::f32},
    {"float32", DType::f32},
    {"float", DType::f32},
    {"single", DType::f32},
    {"fp16", DType::f16},
    {"float16", DType::f16},
    {"half", DType::f16},
    {"bfloat16", DType::bf16},
    {"fp8_e4m3", DType::e4m3},
    {"f8e4m3", DType::e4m3},
    {"e4m3fn", DType::e4m3},
    {"float8_e4m3fn", DType::e4m3},
    {"fp8_e5m2", DType::e5m2},
    {"f8e5m2", DType::e5m2},
    {"float8_e5m2", DType::e5m2},
    {"int32", DType::i32},
    {"int", DType::i32},
    {"int64", DType::i64},
    {"long", DType::i64},
    {"int8", DType::i8},
    {"uint8", DType::u8},
    {"int4", DType::i4},
    {"uint4", DType::u4},
    {"fp4", DType::e2m1},
    {"float4_e2m1fn", DType::e2m1},
    {"float4_e2m1fn_x2", DType::e2m1x2},
    {"float6_e2m3fn", DType::e2m3},
    {"float6_e3m2fn", DType::e3m2},
    {"ue8m0", DType::e8m0},
    {"float8_e8m0fnu", DType::e8m0},
    {"float8_e4m3fnuz", DType::e4m3fnuz},
    {"float8_e5m2fnuz", DType::e5m2fnuz},
};

}  // namespace

DType parse_dtype(std::string_view text) {
  const std::string name = folded(text);
  if (name == "tf32") {
    throw InputError(
        "tf32 is an input rounding, not a dtype: use f32 with a target option such as math=tf32");
  }
  if (name == "fp8" || name == "f8" || name == "float8") {
    throw InputError("there are several 8-bit formats: say e4m3 or e5m2");
  }
  if (name == "fp6") throw InputError("there are two 6-bit formats: say e2m3 or e3m2");
  std::vector<Spelling<DType>> spellings;
  for (const DTypeNames& each : kDTypes) {
    if (each.name == name) return each.dtype;
    if (each.dtype != DType::tf32) spellings.push_back({each.name, each.dtype});
  }
  spellings.insert(spellings.end(), std::begin(kAliases), std::end(kAliases));
  return spellings[find_name("dtype", text, names_in(spellings))].value;
}

}  // namespace ulpfuzz
