// What an op tells the judge about one case: each output element's true value and allowed error.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/contract.hpp"
#include "core/tensor.hpp"
#include "core/vectors.hpp"
#include "reference/op/precise.hpp"

namespace ulpfuzz {

// Facts about one element that change how it is judged.
enum ElementFlag : unsigned {
  kMayBeNonfinite = 1U << 0,     // the declared arithmetic cannot always avoid NaN or Inf here
  kUnspecified = 1U << 1,        // the declared arithmetic allows any result here
  kAvoidableOverflow = 1U << 2,  // an intermediate may overflow, which scaling would avoid: a hazard
  kOutsideDomain = 1U << 3,      // the contract promises nothing for these inputs: a hazard
  kExactData = 1U << 4,          // every order of evaluation is exact
  kAvoidableInfinity = 1U << 5,  // as kAvoidableOverflow, but the result is then NaN or Inf
};

template <class Real>
struct Expected {
  Real value = 0;      // the fast reference's true value
  Real ref_error = 0;  // a bound on the fast reference's own error
  Real budget = 0;     // the proven bound on a target's error, before it rounds to the output's dtype
  Real spike = 0;      // the most of the budget that honest algorithms use for one element
  Real typical = 0;    // and the most that they use for many, as a root mean square
  unsigned flags = 0;
};

// For an element whose budget honest algorithms may use whole.
template <class Real>
ULPFUZZ_PORTABLE Expected<Real> within_budget(Real value, Real ref_error, Real budget, unsigned flags = 0) {
  return {value, ref_error, budget, budget, budget, flags};
}

// Where errors are mostly random, one element's may be so many times the typical error.
constexpr double kSpikeOverTypical = 3;

// Many Expected, with an array for each field, as vector instructions need them.
template <class Real>
struct ExpectedColumns {
  Expected<Real> operator[](Index i) const {
    return {value[i], ref_error[i], budget[i], spike[i], typical[i], static_cast<unsigned>(flags[i])};
  }

  void set(Index i, const Expected<Real>& expected) const {
    value[i] = expected.value;
    ref_error[i] = expected.ref_error;
    budget[i] = expected.budget;
    spike[i] = expected.spike;
    typical[i] = expected.typical;
    flags[i] = expected.flags;
  }

  ExpectedColumns from(Index i) const {
    return {value + i, ref_error + i, budget + i, spike + i, typical + i, flags + i};
  }

  Real* value;
  Real* ref_error;
  Real* budget;
  Real* spike;
  Real* typical;
  Index* flags;
};

template <class Real>
class ExpectedBuffer {
 public:
  // Discards the earlier contents.
  ExpectedColumns<Real> room_for(Index count) {
    const Index stride = column_stride(count);
    if (stride > std::ssize(flags_)) {
      numbers_.resize(static_cast<std::size_t>(5 * stride));
      flags_.resize(static_cast<std::size_t>(stride));
    }
    Real* first = numbers_.data();
    return {first, first + stride, first + 2 * stride, first + 3 * stride, first + 4 * stride, flags_.data()};
  }

 private:
  std::vector<Real> numbers_;
  std::vector<Index> flags_;
};

// The relative error of one operation of the fast reference, and a bound on what it can lose to underflow.
// For double the bound is far above the smallest normal number, because multiples of that by a roundoff would
// be subnormal, and Intel's processors are very slow on those.
template <class Real>
constexpr Real kFastRoundoff = std::numeric_limits<Real>::epsilon() / 2;
template <class Real>
constexpr Real kFastUnderflow = std::is_same_v<Real, double> ? 0x1p-800 : std::numeric_limits<Real>::min();

// This many expectations stay in a core's cache until they are judged.
constexpr Index kCachedBatch = Index{1} << 11;

// Every member may be called from several threads at once.
template <class Real>
class FastReference {
 public:
  virtual ~FastReference() = default;

  // The elements of an operand from position `first` on.
  virtual void expect_columns(int operand, Index first, Index count, ExpectedColumns<Real> columns) const = 0;

  // The same, copied into an array of structs.
  void expect(int operand, Index first, std::span<Expected<Real>> elements) const {
    ExpectedBuffer<Real> buffer;
    const ExpectedColumns<Real> columns = buffer.room_for(std::ssize(elements));
    expect_columns(operand, first, std::ssize(elements), columns);
    for (Index i = 0; i < std::ssize(elements); ++i) elements[i] = columns[i];
  }

  // How many elements it is best asked for at once.
  virtual Index batch_size() const { return Index{1} << 15; }

  // The true value, in multiprecision, of one element that `expect` found finite.
  virtual Precise exact(int operand, Index position) const = 0;

  // Rough nanoseconds for one call of `exact`.
  virtual double exact_cost() const = 0;
};

// Exactly one of the two is set. Judging f64 arithmetic needs more precision and range than a double has.
struct Reference {
  std::unique_ptr<FastReference<double>> narrow;
  std::unique_ptr<FastReference<long double>> wide;

  template <class Visitor>
  auto visit(Visitor visitor) const {
    return wide ? visitor(*wide) : visitor(*narrow);
  }
};

// The tensors of a case in the op's order, as they were before the run.
using Tensors = std::vector<TensorView>;

inline bool needs_wide_reference(const Tensors& inputs, const Contract& contract) {
  return contract.compute == DType::f64 || contract.accumulator == DType::f64 ||
         std::ranges::find(inputs, DType::f64, &TensorView::dtype) != inputs.end();
}

template <template <class> class Implementation, class... Extra>
Reference make_reference(const Tensors& inputs, const Contract& contract, const Extra&... extra) {
  static_assert(std::numeric_limits<long double>::digits >= 64);
  if (needs_wide_reference(inputs, contract))
    return {.wide = std::make_unique<Implementation<long double>>(inputs, contract, extra...)};
  return {.narrow = std::make_unique<Implementation<double>>(inputs, contract, extra...)};
}

}  // namespace ulpfuzz
