// The C++ way to define an op that ulpfuzz lacks, for the targets of the same module:
//
//   const CustomOpRegistration kOp({.name = "swiglu", .inputs = {{"x", "rows, 2*cols"}},
//                                   .outputs = {{"out", "rows, cols"}},
//                                   .reference = [](const Call& call) { ... }});
#pragma once

#include <functional>
#include <list>
#include <string>
#include <utility>
#include <vector>

#include "ulpfuzz/plugin_op.h"
#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {

// plugin_op.h explains the fields of these four.
struct OpOperand {
  std::string name;
  std::string shape;
  ulpfuzz_domain domain = ULPFUZZ_ANY_NUMBERS;
  std::string index_dim = {};
};

struct OpDim {
  std::string name;
  ulpfuzz_dim_role role = ULPFUZZ_PLAIN_DIM;
  Index fallback = 0;
  Index usual_largest = 0;
};

struct OpAttribute {
  std::string name;
  double fallback = 0;
  std::vector<double> samples = {};
};

// Its operands are in the order `in_place`, `inputs`, `outputs`.
struct CustomOp {
  std::string name;
  std::string summary = {};
  std::vector<OpOperand> in_place = {};
  std::vector<OpOperand> inputs = {};
  std::vector<OpOperand> outputs = {};
  std::vector<OpDim> dims = {};
  std::vector<OpAttribute> attributes = {};
  std::function<void(const Call&)> reference;  // on doubles; may throw Unsupported
  double budget_scale = 1;
  std::function<void(const Call&)> budget = {};
};

namespace detail {

// A CustomOp, and the C structs that point into it.
class ExportedOp {
 public:
  explicit ExportedOp(CustomOp op) : op_(std::move(op)) {
    for (const OpDim& dim : op_.dims)
      dims_.add({sizeof(ulpfuzz_dim), dim.role, dim.name.c_str(), dim.fallback, dim.usual_largest});
    for (const OpAttribute& attribute : op_.attributes) {
      attributes_.add({sizeof(ulpfuzz_attribute), attribute.name.c_str(), attribute.fallback,
                       attribute.samples.data(), static_cast<Index>(attribute.samples.size())});
    }
    add_operands(op_.in_place, ULPFUZZ_IN_PLACE);
    add_operands(op_.inputs, ULPFUZZ_INPUT);
    add_operands(op_.outputs, ULPFUZZ_OUTPUT);
    abi_ = {sizeof(ulpfuzz_op),
            op_.name.c_str(),
            op_.summary.c_str(),
            dims_.pointers.data(),
            attributes_.pointers.data(),
            operands_.pointers.data(),
            &op_,
            op_.reference ? reference : nullptr,
            op_.budget_scale,
            op_.budget ? budget : nullptr};
  }
  ExportedOp(const ExportedOp&) = delete;
  ExportedOp& operator=(const ExportedOp&) = delete;

  const ulpfuzz_op* abi() const { return &abi_; }

 private:
  template <class Item>
  struct List {
    std::list<Item> items;
    std::vector<const Item*> pointers{nullptr};

    void add(const Item& item) { pointers.insert(pointers.end() - 1, &items.emplace_back(item)); }
  };

  void add_operands(const std::vector<OpOperand>& operands, ulpfuzz_access access) {
    for (const OpOperand& operand : operands) {
      operands_.add({sizeof(ulpfuzz_operand), access, operand.name.c_str(), operand.shape.c_str(),
                     operand.domain, operand.index_dim.c_str()});
    }
  }

  static std::int32_t reference(const void* self, const ulpfuzz_call* call, ulpfuzz_message* why) {
    return guarded(why, [&] { static_cast<const CustomOp*>(self)->reference(Call(*call)); });
  }

  static std::int32_t budget(const void* self, const ulpfuzz_call* call, ulpfuzz_message* why) {
    return guarded(why, [&] { static_cast<const CustomOp*>(self)->budget(Call(*call)); });
  }

  CustomOp op_;
  List<ulpfuzz_dim> dims_;
  List<ulpfuzz_attribute> attributes_;
  List<ulpfuzz_operand> operands_;
  ulpfuzz_op abi_{};
};

ULPFUZZ_MODULE_LOCAL inline std::list<ExportedOp>& exported_ops() {
  static std::list<ExportedOp> instance;
  return instance;
}

}  // namespace detail

struct ULPFUZZ_MODULE_LOCAL CustomOpRegistration {
  explicit CustomOpRegistration(CustomOp op) {
    std::vector<const ulpfuzz_op*>& ops = detail::registry().ops;
    ops.insert(ops.end() - 1, detail::exported_ops().emplace_back(std::move(op)).abi());
  }
};

}  // namespace ulpfuzz::api
