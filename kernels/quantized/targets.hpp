// The targets of kernels_call.hpp, which each device compiles with its own loop over items.
#pragma once

#include <cfloat>

#include "kernels/quantized/kernels_call.hpp"
#include "ulpfuzz/blocks.hpp"
#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {

inline CodeFormat code_format(std::int32_t dtype) {
  switch (dtype) {
    case ULPFUZZ_F16: return {16, 5, 10, 15, -65504, 65504, 0x7e00, 0x7c00, false};
    case ULPFUZZ_BF16: return {16, 8, 7, 127, -0x1.fep127F, 0x1.fep127F, 0x7fc0, 0x7f80, false};
    case ULPFUZZ_E4M3: return {8, 4, 3, 7, -448, 448, 0x7f, -1, false};
    case ULPFUZZ_E5M2: return {8, 5, 2, 15, -57344, 57344, 0x7e, 0x7c, false};
    case ULPFUZZ_E4M3FNUZ: return {8, 4, 3, 8, -240, 240, 0x80, -1, false};
    case ULPFUZZ_E5M2FNUZ: return {8, 5, 2, 16, -57344, 57344, 0x80, -1, false};
    case ULPFUZZ_E8M0: return {8, 8, 0, 127, 0x1p-127F, 0x1p127F, 0xff, -1, false};
    case ULPFUZZ_E2M3: return {6, 2, 3, 1, -7.5F, 7.5F, -1, -1, false};
    case ULPFUZZ_E3M2: return {6, 3, 2, 3, -28, 28, -1, -1, false};
    case ULPFUZZ_E2M1:
    case ULPFUZZ_E2M1X2: return {4, 2, 1, 1, -6, 6, -1, -1, dtype == ULPFUZZ_E2M1X2};
    case ULPFUZZ_I8: return {8, 0, 0, 0, -128, 127, -1, -1, false};
    case ULPFUZZ_U8: return {8, 0, 0, 0, 0, 255, -1, -1, false};
    case ULPFUZZ_I4:
    case ULPFUZZ_I4X2: return {4, 0, 0, 0, -8, 7, -1, -1, dtype == ULPFUZZ_I4X2};
    case ULPFUZZ_U4:
    case ULPFUZZ_U4X2: return {4, 0, 0, 0, 0, 15, -1, -1, dtype == ULPFUZZ_U4X2};
    case ULPFUZZ_I32: return {32, 0, 0, 0, -0x1p31F, 0x1p31F, -1, -1, false};
    default: return {32, 8, 23, 127, -FLT_MAX, FLT_MAX, -1, -1, false};
  }
}

inline auto codes_of(const Call& call, const std::string& name) {
  using detail::spell;
  const CodeFormat format = code_format(call.dtype(name));
  const auto exactly = [](float value) { return "float(" + spell(double{value}) + ")"; };
  const std::string text = "\n    Codes{" + name + ", {" + spell(format.bits) + ", " +
                           spell(format.exponent_bits) + ", " + spell(format.fraction_bits) + ", " +
                           spell(format.bias) + ", " + exactly(format.lowest) + ", " +
                           exactly(format.largest) + ", " + spell(format.nan) + ", " +
                           spell(format.infinity) + ", " + spell(format.is_packed) + "}}";
  return Late{text, [=](const Call& each) { return Codes{each.view(name), format}; }};
}

inline auto block_of(const Call& call, bool of_b = false) {
  const BlockShape shape = block_shape(call.attribute("block"), of_b);
  return Late{"Block" + detail::spell(std::array{shape.rows, shape.cols}),
              [=](const Call& /*call*/) { return Block{shape.rows, shape.cols}; }};
}

struct QuantizedTargets {
  QuantizedTargets(const std::string& family, ulpfuzz_device device, const char* text) {
    const auto add = [&](const std::string& op, const char* summary, std::vector<std::string> dtypes,
                         std::function<void(const Call&, Plan&)> prepare,
                         std::vector<std::string> needed = {}) {
      const Registration registration({.name = family + "." + op,
                                       .op = op,
                                       .summary = summary,
                                       .device = device,
                                       .dtypes = std::move(dtypes),
                                       .layouts = ULPFUZZ_ANY_LAYOUT,
                                       .prepare = std::move(prepare),
                                       .needed_operands = std::move(needed)});
    };
    add("quantize", "finds each block's largest magnitude, and rounds in software",
        {"f32", "bf16", "f16,i8,f32", "f32,i8,f16", "bf16,e5m2,f32", "f32,e4m3fnuz,f32", "bf16,e5m2fnuz,f32",
         "bf16,e4m3,e8m0", "f32,e2m3,e8m0", "f16,e3m2,e8m0", "bf16,e2m1x2,e8m0", "bf16,e2m1x2,e4m3",
         "f32,e2m1,e4m3", "f16,i4x2,f16", "f32,i4,bf16"},
        [text](const Call& call, Plan& plan) {
          plan.invoke(quantize, {"quantize", text}, codes_of(call, "x"), codes_of(call, "codes"),
                      codes_of(call, "scale"), block_of(call), call.attribute("tensor_scale"),
                      call.attribute("min_amax"), call.attribute("power") == 1, stream());
        });
    add("dequantize", "widens each code in software",
        {"e4m3", "i8", "u8,f16,f16", "e5m2,f32,bf16", "e4m3fnuz,f32,bf16", "e5m2fnuz", "e4m3,e8m0,bf16",
         "e2m3,e8m0,f32", "e3m2,e8m0,f16", "e2m1x2,e8m0,bf16", "e2m1x2,e4m3,f32", "i4x2,f16,f16",
         "u4x2,bf16,bf16"},
        [text](const Call& call, Plan& plan) {
          plan.invoke(dequantize, {"dequantize", text}, codes_of(call, "codes"), codes_of(call, "scale"),
                      codes_of(call, "out"), codes_of(call, "zero_point"), block_of(call),
                      call.attribute("tensor_scale"), stream());
        },
        {"zero_point?"});
    add("scaled_matmul", "widens each code in software, and uses no tensor cores",
        {"e4m3", "i8", "i8,out=i32", "e4m3fnuz,e5m2fnuz,f32,f32,bf16,bf16", "e4m3,e5m2,e8m0,e8m0,f32,f32",
         "e2m3,e3m2,e8m0,e8m0,f32,f32", "e2m1x2,e2m1x2,e8m0,e8m0,bf16,bf16",
         "e2m1x2,e2m1x2,e4m3,e4m3,f32,f32", "f16,i4x2,f32,f16,f16,f16", "u8,u4x2,f32,f32,f32,i32"},
        [text](const Call& call, Plan& plan) {
          plan.invoke(scaled_matmul, {"scaled_matmul", text}, codes_of(call, "a"), codes_of(call, "b"),
                      codes_of(call, "a_scale"), codes_of(call, "b_scale"), codes_of(call, "bias"),
                      codes_of(call, "out"), block_of(call), block_of(call, true), call.dim("k"),
                      call.attribute("alpha"), static_cast<int>(call.attribute("activation")), stream());
        });
  }
};

}  // namespace ulpfuzz::api
