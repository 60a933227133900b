// An op that a Python file defines, as the structs of plugin_op.h.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "ulpfuzz/plugin_op.h"

namespace ulpfuzz {

class PythonOp {
 public:
  // Both functions get this object as their `self`.
  PythonOp(const Json& definition, ulpfuzz_op_function reference, ulpfuzz_op_function budget);
  PythonOp(const PythonOp&) = delete;
  PythonOp& operator=(const PythonOp&) = delete;

  Index number() const { return number_; }  // among the ops of the worker that described it
  const ulpfuzz_op& abi() const { return ops_.entries.front(); }
  const ulpfuzz_op* const* as_list() const { return ops_.pointers.data(); }

 private:
  template <class Item>
  struct List {
    std::list<Item> entries;
    std::vector<const Item*> pointers{nullptr};

    void add(const Item& entry) { pointers.insert(pointers.end() - 1, &entries.emplace_back(entry)); }
  };

  const char* kept(const Json& text);

  Index number_;
  std::list<std::string> texts_;
  std::list<std::vector<double>> samples_;
  List<ulpfuzz_dim> dims_;
  List<ulpfuzz_attribute> attributes_;
  List<ulpfuzz_operand> operands_;
  List<ulpfuzz_op> ops_;
};

}  // namespace ulpfuzz
