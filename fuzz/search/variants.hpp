// The cases of one target whose kernels are compiled, and the changes to them that need no other kernel.
#pragma once

#include <memory>

#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {

// A change to one field of a case.
struct Change {
  enum class Kind {
    similar_size,  // of a dim: it rounds up to the same power of two, and is as well aligned
    any_size,
    attribute,
    layout,  // of an operand
  };
  Kind kind;
  std::size_t field;  // which dim, attribute or operand
};

// Gives the parent that change, if there is one, and new values. Nothing if no supported case of the size
// class comes of it.
std::optional<Case> changed_case(const Harness& harness, const Case& parent,
                                 const std::optional<Change>& change, SizeClass size, Random& random);

class Variants {
 public:
  // What to give to `changed_case`. Each must be passed to `note_child` or to `note_no_child`.
  struct Plan {
    std::shared_ptr<const Case> parent;
    std::optional<Change> change;
    std::size_t number = 0;            // of the change
    std::optional<std::size_t> place;  // of the parent, if it is of the class that was asked for
  };

  explicit Variants(const Harness& harness);

  // A case that has run, and so needs no more compiling.
  void add(const Case& test_case, SizeClass size, Random& random);
  bool has(SizeClass size) const { return !compiled_[static_cast<std::size_t>(size)].empty(); }
  bool empty() const;

  // A child that should compile nothing, by a change that has proved free or by its values alone.
  std::optional<Plan> plan_free(SizeClass size, Random& random);
  std::optional<Plan> plan_values(SizeClass size, Random& random);

  // A child that tries a change that has not proved free, and has not yet cost more than `most_seconds`.
  std::optional<Plan> plan_probe(SizeClass size, double most_seconds, Random& random);

  // `judged` is null if the child got no verdict. `seconds` went to compiling for it.
  void note_child(const Plan& plan, SizeClass size, const Case* judged, double seconds, Random& random);
  void note_no_child(const Plan& plan);

 private:
  struct Variant {
    std::shared_ptr<const Case> first;
    std::shared_ptr<const Case> latest;  // descends from it, so that free changes add up
  };

  struct Record {
    Change change;
    Index children = 0;
    Index misses = 0;  // plans that gave no child
    Index running = 0;
    double seconds = 0;

    bool is_free() const;
  };

  std::optional<Plan> plan(std::optional<std::size_t> number, SizeClass size, Random& random);

  std::array<std::vector<Variant>, kSizeClasses> compiled_;
  std::vector<Record> records_;  // the likeliest to be free first
};

}  // namespace ulpfuzz
