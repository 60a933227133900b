#pragma once

#include "reference/op/reference.hpp"

namespace ulpfuzz {

// A second base class for the fast reference of an op that has several right answers, which cannot be judged
// element by element. For example, if one of tied maxima gets a gradient, the others must not.
class TieBreaking {
 public:
  virtual ~TieBreaking() = default;

  // Adopts the target's choice as the true result, where that choice is a valid one. Call it before any other
  // member; without it, the reference makes its own choice.
  virtual void follow(const Tensors& outputs) = 0;
};

inline Reference following(Reference reference, const Tensors& outputs) {
  auto* choice = reference.wide ? dynamic_cast<TieBreaking*>(reference.wide.get())
                                : dynamic_cast<TieBreaking*>(reference.narrow.get());
  if (choice != nullptr) choice->follow(outputs);
  return reference;
}

}  // namespace ulpfuzz
