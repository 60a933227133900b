#include "reference/ops/algebraic.hpp"

#include "reference/bounds/elementwise.hpp"

namespace ulpfuzz::ops {
namespace {

const OpRegistration kSqrt =
    register_elementwise<Sqrt>({.name = "sqrt", .summary = "out = sqrt(x)", .usually_positive = true});
const OpRegistration kRsqrt =
    register_elementwise<Rsqrt>({.name = "rsqrt", .summary = "out = 1 / sqrt(x)", .usually_positive = true});
const OpRegistration kDiv =
    register_elementwise<Div>({.name = "div", .summary = "out = x / y", .binary = true});

}  // namespace
}  // namespace ulpfuzz::ops
