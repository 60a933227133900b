#include <atomic>
#include <cmath>
#include <utility>

#include "kernels/planted/cpu/row_limit_call.hpp"
#include "kernels/planted/planted.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kRowLimitText =
#include "kernels/planted/cpu/row_limit_call.hpp.text"
    ;

// The terms of one output element.
struct Terms {
  const View& a;
  const View& b;
  Index batch;
  Index i;
  Index j;

  Index size() const { return a.shape[2]; }
  float operator[](Index k) const { return a.at<float>(batch, i, k) * b.at<float>(batch, k, j); }

  float sum(Index first, Index last) const {
    float total = 0;
    for (Index k = first; k < last; ++k) total += (*this)[k];
    return total;
  }
};

template <class Sum>
void multiply(const Call& call, Sum sum, bool always_reads_c = false) {
  const View a = call.view("a");
  const View b = call.view("b");
  const View c = call.view("c");
  const auto alpha = static_cast<float>(call.attribute("alpha"));
  const auto beta = static_cast<float>(call.attribute("beta"));
  for (Index batch = 0; batch < c.shape[0]; ++batch) {
    for (Index i = 0; i < c.shape[1]; ++i) {
      for (Index j = 0; j < c.shape[2]; ++j) {
        auto& out = c.at<float>(batch, i, j);
        out = alpha * sum(Terms{a, b, batch, i, j}) + (beta != 0 || always_reads_c ? beta * out : 0);
      }
    }
  }
}

void prepare_row_limit(const Call& call, Plan& plan) {
  plan.invoke(row_limit_matmul, {"row_limit_matmul", kRowLimitText}, operand("a"), operand("b"), operand("c"),
              call.attribute("alpha"), call.attribute("beta"));
}

void reads_c(const Call& call) {
  multiply(call, [](const Terms& terms) { return terms.sum(0, terms.size()); }, true);
}

// Splits long sums only, so the lost terms hide inside the worst-case bound unless the data are exact.
void drops_tail(const Call& call) {
  multiply(call, [](const Terms& terms) {
    if (terms.size() < 4096) return terms.sum(0, terms.size());
    const Index half = terms.size() / 2;
    return terms.sum(0, half) + terms.sum(half, 2 * half);
  });
}

// Leaves the workspace clean for the next call, but relies on finding it so.
void prepare_dirty_workspace(const Call& /*call*/, Plan& plan) {
  plan.workspace_bytes = sizeof(float);
  plan.run = [](const Call& call) {
    float& partial = *static_cast<float*>(call.workspace());
    multiply(call,
             [&](const Terms& terms) { return std::exchange(partial, 0.0F) + terms.sum(0, terms.size()); });
  };
}

void truncates(const Call& call) {
  multiply(call, [](const Terms& terms) {
    float total = 0;
    for (Index k = 0; k < terms.size(); ++k) {
      const double exact = static_cast<double>(total) + terms[k];
      total = static_cast<float>(exact);
      if (std::isfinite(total) && std::fabs(total) > std::fabs(exact)) total = std::nextafter(total, 0.0F);
    }
    return total;
  });
}

// Three parts arrive in an order that changes from call to call, as atomic additions do.
void unordered(const Call& call) {
  const Index last = call.lane_state<std::atomic<Index>>()++ % 3;
  multiply(call, [last](const Terms& terms) {
    const auto part = [&](Index which) {
      return terms.sum(which % 3 * terms.size() / 3, (which % 3 + 1) * terms.size() / 3);
    };
    return part(last + 1) + part(last + 2) + part(last);
  });
}

void prepare_split_by_rows(const Call& /*call*/, Plan& plan) {
  plan.contract.batch_invariant = 1;
  plan.run = [](const Call& call) {
    multiply(call, [few_rows = call.dim("m") < 8](const Terms& terms) {
      const Index split = few_rows ? terms.size() / 2 : 0;
      return terms.sum(0, split) + terms.sum(split, terms.size());
    });
  };
}

Registration plant(const std::string& variant, const std::string& mistake,
                   std::function<void(const Call&, Plan&)> prepare) {
  return Registration(planted(ULPFUZZ_CPU, "matmul", variant, mistake, std::move(prepare)));
}

const Registration kTargets[] = {
    plant("row_limit", "stops at 65,535 blocks of 32 rows", prepare_row_limit),
    plant("reads_c", "reads c when beta is 0", just_run(reads_c)),
    plant("drops_tail", "a long sum of odd length loses its last term", just_run(drops_tail)),
    plant("dirty_workspace", "assumes that the workspace is zero", prepare_dirty_workspace),
    plant("truncates", "truncates its sums, and says that it rounds", just_run(truncates)),
    plant("unordered", "adds partial sums in any order, and says that it repeats", just_run(unordered)),
    plant("split_by_rows", "splits sums when rows are few, and says that it is batch invariant",
          prepare_split_by_rows),
};

}  // namespace
}  // namespace ulpfuzz::api
