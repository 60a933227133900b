// An Op is a mathematical operation: its operands, shape rules, true result and error budget.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/case.hpp"
#include "reference/reference.hpp"

namespace ulpfuzz {

enum class DimRole {
  row,        // slices along it are independent, and one is rerun alone; at most one per op
  reduction,  // summed over
  other,
};

struct DimSpec {
  std::string name;
  std::string noun;  // what it counts, in the singular, for "all rows from ..."
  Index fallback;
  DimRole role = DimRole::other;
};

struct AttributeSpec {
  std::string name;
  double fallback;
  std::vector<double> samples;  // what the search tries beside the fallback
};

struct OperandSpec {
  std::string name;
  Access access;
  std::vector<std::string> axes;  // dims, by name
  bool optional = false;
  bool usually_positive = false;
};

struct OpSchema {
  std::string name;
  std::string summary;
  std::vector<DimSpec> dims;
  std::vector<AttributeSpec> attributes;
  std::vector<OperandSpec> operands;
};

class Op {
 public:
  explicit Op(OpSchema schema) : schema_(std::move(schema)) {}
  virtual ~Op() = default;

  const OpSchema& schema() const { return schema_; }
  int operand_count() const { return static_cast<int>(schema_.operands.size()); }
  const DimSpec& dim_on(int operand, int axis) const;
  std::optional<int> axis_with(int operand, DimRole role) const;  // the last such axis

  Case default_case() const;

  // Throws InputError, naming the cause, unless the case is one that this op defines.
  void validate(const Case& item) const;

  Geometry geometry(const Case& item, int operand) const;

  virtual Access access(const Case& item, int operand) const;

  // The dtype of an operand when the user names one dtype for the whole case.
  virtual DType usual_dtype(DType main, int operand) const;

  // Multiply-adds, or the like, in the true result. By default, the product of the dims.
  virtual double work(const Case& item) const;

  virtual Reference reference(const Case& item, const Tensors& inputs, const Contract& contract) const = 0;

 protected:
  virtual void validate_rules(const Case& item) const;

 private:
  OpSchema schema_;
};

// An op's file makes it known with one such object at namespace scope.
struct OpRegistration {
  explicit OpRegistration(std::unique_ptr<Op> op);
};

const std::vector<std::unique_ptr<Op>>& all_ops();

// Throws InputError for an unknown name.
const Op& find_op(std::string_view name);

}  // namespace ulpfuzz
