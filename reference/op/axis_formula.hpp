// The length of one axis of a user's op or of a pipeline, such as "2*cols" or "(n - k)/2 + 1".
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/case.hpp"

namespace ulpfuzz {

class AxisFormula {
 public:
  // Throws InputError.
  explicit AxisFormula(std::string_view text);

  const std::string& text() const { return text_; }  // with no spaces
  bool is_one_dim() const { return factors_.size() == 1 && !factors_.front().dim.empty(); }
  std::vector<std::string> dims() const;

  // It may be negative, and never overflows. A division by zero gives zero.
  Index length(const std::function<Index(std::string_view dim)>& extent_of) const;
  Index length(const Case& test_case) const {
    return length([&](std::string_view dim) { return test_case.dim(dim); });
  }

 private:
  struct Factor {
    char operation;  // what comes before it
    std::string dim;
    Index number = 0;                              // if there is no dim
    std::shared_ptr<const AxisFormula> bracketed;  // in place of either
  };

  std::string text_;
  std::vector<Factor> factors_;
};

// A letter, then letters, digits and '_', all in lower case.
bool is_plain_name(std::string_view text);

}  // namespace ulpfuzz
