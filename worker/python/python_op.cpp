#include "worker/python/python_op.hpp"

#include <nlohmann/json.hpp>

namespace ulpfuzz {

PythonOp::PythonOp(const Json& definition, ulpfuzz_op_function reference, ulpfuzz_op_function budget)
    : number_(definition.at("number")) {
  for (const Json& dim : definition.at("dims")) {
    dims_.add({sizeof(ulpfuzz_dim), dim.at("role"), kept(dim.at("name")), dim.at("fallback"),
               dim.at("usual_largest")});
  }
  for (const Json& attribute : definition.at("attributes")) {
    const std::vector<double>& samples =
        samples_.emplace_back(attribute.at("samples").get<std::vector<double>>());
    attributes_.add({sizeof(ulpfuzz_attribute), kept(attribute.at("name")), attribute.at("fallback"),
                     samples.data(), std::ssize(samples)});
  }
  for (const Json& operand : definition.at("operands")) {
    operands_.add({sizeof(ulpfuzz_operand), operand.at("access"), kept(operand.at("name")),
                   kept(operand.at("shape")), operand.at("domain"), kept(operand.at("index_dim"))});
  }
  ops_.add({sizeof(ulpfuzz_op), kept(definition.at("name")), kept(definition.at("summary")),
            dims_.pointers.data(), attributes_.pointers.data(), operands_.pointers.data(), this, reference,
            definition.at("budget_scale"), definition.at("has_budget") ? budget : nullptr});
}

const char* PythonOp::kept(const Json& text) { return texts_.emplace_back(text.get<std::string>()).c_str(); }

}  // namespace ulpfuzz
