#include "reference/ops/trigonometric.hpp"

#include "reference/bounds/elementwise.hpp"

namespace ulpfuzz::ops {
namespace {

const OpRegistration kSin = register_elementwise<Sin>({"sin", "out = sin x"});
const OpRegistration kCos = register_elementwise<Cos>({"cos", "out = cos x"});

}  // namespace
}  // namespace ulpfuzz::ops
