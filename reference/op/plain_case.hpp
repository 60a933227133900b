// A case's dims, attributes and tensors as plain data, which a CUDA kernel can take.
#pragma once

#include <stdexcept>

#include "core/case.hpp"
#include "core/random.hpp"
#include "reference/op/reference.hpp"

namespace ulpfuzz {

class PlainCase {
 public:
  static constexpr Index kMostOperands = 10;

  // Hashed while compiling, so that a lookup compares no text.
  struct Name {
    consteval Name(const char* text) : hash(hash_text(text)) {}  // NOLINT(google-explicit-constructor)
    std::uint64_t hash;
  };

  PlainCase(const Case& test_case, const Tensors& tensors) {
    for (const auto& [name, value] : test_case.dims)
      fields_.at(field_count_++) = {hash_text(name), static_cast<double>(value)};
    for (const auto& [name, value] : test_case.attributes)
      fields_.at(field_count_++) = {hash_text(name), value};
    for (const TensorView& tensor : tensors) {
      operand_names_.at(operand_count_) = hash_text(test_case.operands[operand_count_].name);
      tensors_.at(operand_count_++) = tensor;
    }
  }

  ULPFUZZ_PORTABLE Index dim(Name name) const { return static_cast<Index>(attribute(name)); }
  ULPFUZZ_PORTABLE double attribute(Name name) const {
    int number = 0;
    while (number < field_count_ && fields_[number].name != name.hash) ++number;
    return fields_[found(number, field_count_)].value;
  }

  ULPFUZZ_PORTABLE const TensorView& operator[](int operand) const { return tensors_[operand]; }
  ULPFUZZ_PORTABLE const TensorView& operand(Name name) const {
    return tensors_[found(number_of(name), operand_count_)];
  }
  ULPFUZZ_PORTABLE bool has_operand(Name name) const { return number_of(name) < operand_count_; }
  ULPFUZZ_PORTABLE int operand_count() const { return operand_count_; }
  ULPFUZZ_PORTABLE bool is_gradient() const { return number_of("grad_out") == 0; }

 private:
  struct Field {
    std::uint64_t name;
    double value;
  };

  ULPFUZZ_PORTABLE int number_of(Name name) const {
    int number = 0;
    while (number < operand_count_ && operand_names_[number] != name.hash) ++number;
    return number;
  }

  // The host makes every lookup before a GPU does.
  ULPFUZZ_PORTABLE static int found(int number, [[maybe_unused]] int count) {
#ifndef __CUDA_ARCH__
    if (number == count) throw std::logic_error("a formula names something that its op does not have");
#endif
    return number;
  }

  std::array<Field, 16> fields_{};
  std::array<std::uint64_t, kMostOperands> operand_names_{};
  std::array<TensorView, kMostOperands> tensors_;
  int field_count_ = 0;
  int operand_count_ = 0;
};

}  // namespace ulpfuzz
