#include "reference/ops/exponentials.hpp"

#include "reference/bounds/elementwise.hpp"

namespace ulpfuzz::ops {
namespace {

const OpRegistration kExp = register_elementwise<Exp>({"exp", "out = e^x"});
const OpRegistration kLog =
    register_elementwise<Log>({.name = "log", .summary = "out = ln x", .usually_positive = true});
const OpRegistration kPow = register_elementwise<Pow>(
    {.name = "pow", .summary = "out = x^y", .binary = true, .usually_positive = true});

}  // namespace
}  // namespace ulpfuzz::ops
