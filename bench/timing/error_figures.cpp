#include "bench/timing/error_figures.hpp"

#include <map>
#include <mutex>

#include "bench/results/element_error.hpp"
#include "bench/results/ulp_histogram.hpp"
#include "core/parallel.hpp"
#include "reference/op/tie_breaking.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr Index kFigureTile = Index{1} << 15;

using RowBuckets = std::array<RowBucket, kMostRowBuckets>;

void widen(RowBucket& bucket, const RowBucket& other) {
  bucket.max_ulp = std::max(bucket.max_ulp, other.max_ulp);
  bucket.budget_share = std::max(bucket.budget_share, other.budget_share);
  bucket.bad_elements += other.bad_elements;
}

// Maps an output's positions to its rows. An output with no row axis counts as one row.
struct RowAxis {
  Index rows = 1;
  Index stride = 1;

  Index rows_per_bucket() const { return ceil_div(rows, kMostRowBuckets); }
  Index bucket_at(Index position) const { return position / stride % rows / rows_per_bucket(); }

  Index bucket_end(Index position) const {
    const Index row = position / stride % rows;
    const Index next_row = std::min(rows, (bucket_at(position) + 1) * rows_per_bucket());
    return (position / stride + next_row - row) * stride;
  }
};

struct TileSums {
  Index finite = 0;
  double ulp = 0;
  double signed_ulp = 0;
};

class FigureMaker {
 public:
  FigureMaker(const Op& op, const Contract& contract) : op_(op), contract_(contract) {}

  template <class Real>
  void add_output(const FastReference<Real>& fast, int operand, const TensorView& output) {
    const RowAxis axis = row_axis(operand, output);
    parallel_for(output.size(), kFigureTile,
                 [&](Index first, Index count) { add_tile(fast, operand, output, axis, first, count); });
  }

  ErrorFigures result() {
    TileSums total;
    for (const auto& [place, tile] : sums_)
      total = {total.finite + tile.finite, total.ulp + tile.ulp, total.signed_ulp + tile.signed_ulp};
    figures_.mean_ulp = total.ulp / static_cast<double>(std::max<Index>(total.finite, 1));
    figures_.bias_ulp = total.signed_ulp / static_cast<double>(std::max<Index>(total.finite, 1));
    figures_.p99_ulp = std::min(histogram_.quantile(0.99), figures_.max_ulp);
    figures_.histogram = histogram_.octaves();
    for (Index row = 0; row < figures_.rows; row += RowAxis{figures_.rows}.rows_per_bucket()) {
      figures_.by_row.push_back(buckets_[figures_.by_row.size()]);
      figures_.by_row.back().first_row = row;
    }
    return figures_;
  }

 private:
  RowAxis row_axis(int operand, const TensorView& output) {
    const Axes& shape = output.shape();
    const std::optional<int> axis = op_.axis_with(operand, DimRole::row);
    if (!axis || shape[*axis] < 2 || (figures_.rows > 0 && figures_.rows != shape[*axis]))
      return {1, output.size()};
    figures_.row_dim = op_.dim_on(operand, *axis).name;
    figures_.rows = shape[*axis];
    RowAxis found{figures_.rows};
    for (int later = *axis + 1; later < shape.rank(); ++later) found.stride *= shape[later];
    return found;
  }

  template <class Real>
  void add_tile(const FastReference<Real>& fast, int operand, const TensorView& output, const RowAxis& axis,
                Index first, Index count) {
    std::vector<double> values(static_cast<std::size_t>(count));
    std::vector<Expected<Real>> expectations(values.size());
    output.read(first, values);
    fast.expect(operand, first, expectations);

    const ElementRule<Real> rule(output.dtype, contract_);
    UlpHistogram histogram;
    RowBuckets buckets{};
    TileSums sums;
    for (Index i = 0; i < count;) {
      RowBucket& bucket = buckets[axis.bucket_at(first + i)];
      for (const Index end = std::min(count, axis.bucket_end(first + i) - first); i < end; ++i) {
        const Real got = values[i];
        const Expected<Real>& expected = expectations[i];
        const auto measure = rule.measure(got, expected);
        const ElementError error = element_error(rule, measure, got, expected, contract_);
        if (error.excused) continue;
        histogram.add(error.ulp);
        widen(bucket, {0, error.ulp, error.budget_share, measure.verdict < Verdict::over_threshold ? 1 : 0});
        if (!error.finite) continue;
        const bool outwards = (got > expected.value) != std::signbit(expected.value);
        sums = {sums.finite + 1, sums.ulp + error.ulp, sums.signed_ulp + (outwards ? error.ulp : -error.ulp)};
      }
    }

    const std::scoped_lock lock(mutex_);
    figures_.elements += count;
    histogram_.merge(histogram);
    sums_[{operand, first}] = sums;
    for (std::size_t i = 0; i < buckets.size(); ++i) {
      figures_.max_ulp = std::max(figures_.max_ulp, buckets[i].max_ulp);
      figures_.budget_share = std::max(figures_.budget_share, buckets[i].budget_share);
      if (axis.rows > 1) widen(buckets_[i], buckets[i]);
    }
  }

  const Op& op_;
  const Contract& contract_;
  std::mutex mutex_;
  ErrorFigures figures_;
  UlpHistogram histogram_;
  RowBuckets buckets_{};
  std::map<std::pair<int, Index>, TileSums> sums_;  // by operand and position, to be added in that order
};

}  // namespace

ErrorFigures measure_errors(const Op& op, const Case& test_case, const Contract& contract,
                            const Tensors& inputs, const Tensors& outputs) {
  return following(op.reference(test_case, inputs, contract), outputs).visit([&](const auto& fast) {
    FigureMaker maker(op, contract);
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      if (is_written(op.access(test_case, operand))) maker.add_output(fast, operand, outputs[operand]);
    }
    return maker.result();
  });
}

}  // namespace ulpfuzz::bench
