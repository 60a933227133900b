#include "reference/ops/activations.hpp"

#include "reference/bounds/elementwise.hpp"

namespace ulpfuzz::ops {
namespace {

const OpRegistration kTanh = register_elementwise<Tanh>({"tanh", "out = tanh x"});
const OpRegistration kErf = register_elementwise<Erf>({"erf", "out = erf x"});
const OpRegistration kSigmoid = register_elementwise<Sigmoid>({"sigmoid", "out = 1 / (1 + e^-x)"});
const OpRegistration kGelu = register_elementwise<Gelu>({"gelu", "out = x * P(Z <= x), the erf form"});
const OpRegistration kRelu = register_elementwise<Relu>({"relu", "out = max(x, 0); NaN stays NaN"});

}  // namespace
}  // namespace ulpfuzz::ops
