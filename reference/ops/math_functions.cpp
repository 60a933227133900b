// The functions that are applied to each element.
#include "reference/bounds/elementwise.hpp"
#include "reference/ops/activations.hpp"
#include "reference/ops/algebraic.hpp"
#include "reference/ops/exponentials.hpp"
#include "reference/ops/trigonometric.hpp"

namespace ulpfuzz::ops {
namespace {

const OpRegistration kMathFunctions[] = {
    register_elementwise<Sqrt>({.name = "sqrt", .summary = "out = sqrt(x)", .usually_positive = true}),
    register_elementwise<Rsqrt>({.name = "rsqrt", .summary = "out = 1 / sqrt(x)", .usually_positive = true}),
    register_elementwise<Div>({.name = "div", .summary = "out = x / y", .binary = true}),
    register_elementwise<Exp>({"exp", "out = e^x"}),
    register_elementwise<Log>({.name = "log", .summary = "out = ln x", .usually_positive = true}),
    register_elementwise<Pow>(
        {.name = "pow", .summary = "out = x^y", .binary = true, .usually_positive = true}),
    register_elementwise<Sin>({"sin", "out = sin x"}),
    register_elementwise<Cos>({"cos", "out = cos x"}),
    register_elementwise<Tanh>({"tanh", "out = tanh x"}),
    register_elementwise<Erf>({"erf", "out = erf x"}),
    register_elementwise<Sigmoid>({"sigmoid", "out = 1 / (1 + e^-x)"}),
    register_elementwise<Gelu>({"gelu", "out = x * P(Z <= x), the erf form"}),
    register_elementwise<Relu>({"relu", "out = max(x, 0); NaN stays NaN"}),
};

}  // namespace
}  // namespace ulpfuzz::ops
