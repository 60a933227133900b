#include "bench/timing/error_figures.hpp"

#include <iterator>
#include <mutex>

#include "core/parallel.hpp"
#include "reference/op/tie_breaking.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr Index kElementsForACore = Index{1} << 15;

// The screen keeps an expectation for each element, which takes up to 48 times its bytes.
constexpr double kLargestScreenedTile = 0x1p25;

class FigureMaker {
 public:
  FigureMaker(const Op& op, const Case& test_case, const Contract& contract, const Tensors& inputs,
              const Tensors& outputs, Screen* screen)
      : op_(op),
        case_(test_case),
        contract_(contract),
        inputs_(inputs),
        outputs_(outputs),
        screen_(op.has_one_right_answer() ? screen : nullptr) {}

  ErrorFigures make() {
    add_in_tiles();
    figures_.max_ulp = total_.max_ulp;
    figures_.budget_share = total_.budget_share;
    figures_.mean_ulp = total_.mean_of(total_.total_ulp);
    figures_.bias_ulp = total_.mean_of(total_.outward_ulp);
    figures_.p99_ulp = std::min(histogram_.quantile(0.99), figures_.max_ulp);
    figures_.histogram = histogram_.octaves(kUlpBins);
    for (Index row = 0; row < figures_.rows; row += rows_per_bucket()) {
      const ErrorTally& bucket = buckets_[figures_.by_row.size()];
      figures_.by_row.push_back({row, bucket.max_ulp, bucket.budget_share, bucket.wrong});
    }
    return figures_;
  }

 private:
  // Each lies within one bucket of rows.
  struct Stretches {
    std::vector<Index> bounds{0};
    std::vector<Index> buckets;  // empty if the output has no rows
  };

  Index rows_per_bucket() const { return ceil_div(figures_.rows, kMostRowBuckets); }

  void add_in_tiles() {
    std::vector<Tile> left{Tile(op_, case_)};
    while (!left.empty()) {
      const Tile tile = std::move(left.back());
      left.pop_back();
      const std::optional<double> share =
          screen_ != nullptr ? screen_->memory_share(tile, contract_) : std::nullopt;
      const std::vector<Tile> parts =
          tile.split(share ? std::min(kLargestScreenedTile, tile.bytes() / std::max(1.0, *share)) : HUGE_VAL);
      if (parts.size() > 1) {
        std::copy(parts.rbegin(), parts.rend(), std::back_inserter(left));
      } else {
        add(tile, share.has_value());
      }
    }
  }

  void add(const Tile& tile, bool is_screened) {
    const Tensors inputs = tile.cut(inputs_);
    const Tensors outputs = tile.cut(outputs_);
    std::optional<Reference> reference;
    for (int operand = 0; operand < op_.operand_count(); ++operand) {
      if (!is_written(op_.access(case_, operand)) || outputs[operand].size() == 0) continue;
      const auto [bounds, buckets] = cut_into_stretches(tile, operand, outputs[operand].shape());
      std::optional<StretchErrors> errors =
          is_screened ? screen_->measure(tile, contract_, operand, bounds) : std::nullopt;
      if (!errors || errors->total().wrong > 0) {
        if (!reference) reference = following(op_.reference(tile.test_case(), inputs, contract_), outputs);
        errors = measure_on_host(*reference, operand, outputs[operand], bounds);
      }
      figures_.elements += bounds.back();
      total_.merge(errors->total());
      histogram_.merge(errors->histogram);
      for (std::size_t i = 0; i < buckets.size(); ++i) buckets_[buckets[i]].merge(errors->stretches[i]);
    }
  }

  // The figures by row follow the first output that has rows, and any other with as many.
  std::optional<int> row_axis(int operand) {
    const std::optional<int> axis = op_.axis_with(operand, DimRole::row);
    const Index rows = axis ? outputs_[operand].shape()[*axis] : 0;
    if (!axis || rows < 2 || (figures_.rows > 0 && figures_.rows != rows)) return std::nullopt;
    figures_.row_dim = op_.dim_on(operand, *axis).name;
    figures_.rows = rows;
    return axis;
  }

  Stretches cut_into_stretches(const Tile& tile, int operand, const Axes& shape) {
    const std::optional<int> axis = row_axis(operand);
    const Index stride = axis ? lay_out(shape, {}).strides[*axis] : 1;
    const Index first_row = axis ? tile.origin(operand)[*axis] : 0;
    Stretches stretches;
    for (Index position = 0, size = element_count(shape); position < size;
         position = stretches.bounds.back()) {
      Index end = std::min(size, position + kLongestStretch);
      if (axis) {
        const Index row = position / stride % shape[*axis];
        const Index bucket = stretches.buckets.emplace_back((first_row + row) / rows_per_bucket());
        const Index next_row = std::min(shape[*axis], (bucket + 1) * rows_per_bucket() - first_row);
        end = std::min(end, (position / stride + next_row - row) * stride);
      }
      stretches.bounds.push_back(end);
    }
    return stretches;
  }

  StretchErrors measure_on_host(const Reference& reference, int operand, const TensorView& output,
                                StretchBounds bounds) const {
    const Index count = std::ssize(bounds) - 1;
    StretchErrors all{std::vector<ErrorTally>(bounds.size() - 1)};
    const Index batch =
        std::max(kElementsForACore, reference.visit([](const auto& fast) { return fast.batch_size(); }));
    std::mutex mutex;
    parallel_for(count, ceil_div(count * batch, output.size()), [&](Index first, Index some) {
      const StretchErrors part = reference.visit([&](const auto& fast) {
        return measure_stretches(fast, operand, output, contract_, bounds.subspan(first, some + 1), 0,
                                 [](const auto&...) {});
      });
      std::ranges::copy(part.stretches, all.stretches.begin() + first);
      const std::scoped_lock lock(mutex);
      all.histogram.merge(part.histogram);
    });
    return all;
  }

  const Op& op_;
  const Case& case_;
  const Contract& contract_;
  const Tensors& inputs_;
  const Tensors& outputs_;
  Screen* screen_;
  ErrorFigures figures_;
  ErrorTally total_;
  UlpHistogram histogram_;
  std::array<ErrorTally, kMostRowBuckets> buckets_{};
};

}  // namespace

ErrorFigures measure_errors(const Op& op, const Case& test_case, const Contract& contract,
                            const Tensors& inputs, const Tensors& outputs, Screen* screen) {
  return FigureMaker(op, test_case, contract, inputs, outputs, screen).make();
}

}  // namespace ulpfuzz::bench
