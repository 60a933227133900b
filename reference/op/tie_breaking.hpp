#pragma once

#include "reference/op/reference.hpp"

namespace ulpfuzz {

// A second base for the screen of an op that has several right answers, which no element shows on its own:
// one of tied maxima gets a gradient, and then the others must not.
class TieBreaking {
 public:
  virtual ~TieBreaking() = default;

  // Makes the target's choice the true result, as far as that choice is a right one. It comes before any
  // other call; without it, the screen chooses.
  virtual void follow(const Tensors& outputs) = 0;
};

inline Reference following(Reference reference, const Tensors& outputs) {
  auto* choice = reference.wide ? dynamic_cast<TieBreaking*>(reference.wide.get())
                                : dynamic_cast<TieBreaking*>(reference.narrow.get());
  if (choice != nullptr) choice->follow(outputs);
  return reference;
}

}  // namespace ulpfuzz
