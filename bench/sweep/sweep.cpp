#include "bench/sweep/sweep.hpp"

#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <mutex>
#include <thread>

#include "bench/sweep/tally.hpp"
#include "check/limits/limits.hpp"
#include "check/tile_screen.hpp"
#include "core/parallel.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr Index kInputsPerRun = Index{1} << 18;
constexpr Index kMostInputsDecidedWhole = Index{1} << 16;
constexpr int kSweepDigits = 20;

// Runs are visited in steps of this prime, which is above their number. Large errors are then met early, so
// the heap of worst inputs seldom changes later.
constexpr Index kScatteringStep = 20'011;

// Every call has the same size, so a shorter run is padded with its last pattern.
void write_patterns(PatternRun run, const TensorView& tensor) {
  with_constant(tensor.dtype, [&](auto dtype) {
    std::byte* const data = tensor.data;
    for (Index i = 0, size = tensor.size(); i < size; ++i)
      store_bits(dtype, data, i, static_cast<std::uint64_t>(run.first + std::min(i, run.count - 1)));
  });
}

// The case grown to hold `inputs` elements, or as many as the target's limits allow.
Case grown_within(const Limits& limits, Case test_case, Index inputs) {
  const auto elements = [&] {
    Index product = 1;
    for (const auto& dim : test_case.dims) product *= dim.value;
    return product;
  };
  for (auto& dim : test_case.dims) dim.value = 1;
  limits.snap_dims(test_case);
  for (std::size_t dim = test_case.dims.size(); dim-- > 0;) {
    // By doubling, since other dims may be tied to this one.
    for (const Index& extent = test_case.dims[dim].value;
         elements() < inputs && extent < limits.sizes(dim).largest();) {
      const Index enough = ceil_div(inputs, elements() / extent);
      limits.set_extent(test_case, dim, limits.sizes(dim).nearest_above(std::min(2 * extent, enough)));
    }
  }
  return test_case;
}

std::vector<Binade> binades_of(const std::vector<BinadePart>& parts, DType dtype) {
  const Format format = format_of(dtype);
  std::vector<Binade> binades;
  ErrorTally errors;
  for (const BinadePart& part : parts) {
    const double value = decode(dtype, static_cast<std::uint64_t>(part.first));
    if (!std::isfinite(value)) continue;
    const int exponent = std::fabs(value) < min_normal(dtype) ? format.min_exponent() - 1 : std::ilogb(value);
    if (binades.empty() || binades.back().exponent != exponent ||
        binades.back().negative != std::signbit(value)) {
      binades.push_back({std::signbit(value), exponent});
      errors = {};
    }
    Binade& binade = binades.back();
    errors.merge(part.errors);
    binade.inputs += part.inputs;
    binade.max_ulp = errors.max_ulp;
    binade.mean_ulp = errors.mean_of(errors.total_ulp);
  }
  std::ranges::sort(binades, {}, [](const Binade& each) {
    return std::pair(!each.negative, each.negative ? -each.exponent : each.exponent);
  });
  return binades;
}

class Sweeper {
 public:
  Sweeper(const Harness& harness, const SweepJob& job)
      : harness_(harness), job_(job), runs_(pattern_runs(job, kInputsPerRun)), case_(harness.default_case()) {
    for (const PatternRun& run : runs_) inputs_ += run.count;
    set_dtypes(case_, harness.usual_signature(job.dtype));
    for (auto& dim : case_.dims) dim.value = 1;
    case_.dims.back().value = std::min(kInputsPerRun, inputs_);
    call_ = grown_within(harness.limits(), case_, case_.dims.back().value);
  }

  void run(const SweepLanes& lanes) {
    std::exception_ptr failure;
    {
      std::vector<std::jthread> threads;
      for (int lane = 0; lane < std::min<Index>(lanes.count, std::ssize(runs_)); ++lane) {
        threads.emplace_back([&, lane] {
          try {
            const std::shared_ptr<void> kept = lanes.on_start ? lanes.on_start(lane) : nullptr;
            run_lane(lane, lanes);
          } catch (...) {
            next_run_ = std::ssize(runs_);
            const std::scoped_lock lock(mutex_);
            if (!failure) failure = std::current_exception();
          }
        });
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  Sweep result() {
    Sweep sweep = unmeasured_sweep(harness_, job_);
    // The parts are added in the order of their patterns, whichever lane had them.
    std::ranges::sort(total_.parts, {}, &BinadePart::first);
    ErrorTally errors;
    for (const BinadePart& part : total_.parts) errors.merge(part.errors);
    sweep.inputs = inputs_;
    sweep.excused = errors.excused;
    sweep.over_budget = errors.failed;
    sweep.misrounded = errors.misrounded;
    sweep.budget_share = errors.budget_share;
    sweep.mean_ulp = errors.mean_of(errors.total_ulp);
    sweep.by_exponent = binades_of(total_.parts, job_.dtype);
    sweep.histogram = total_.histogram.octaves(kUlpBins);
    sweep.output_hash = fmt::format("{:016x}", total_.hash);

    if (!total_.worst.empty()) std::tie(sweep.max_ulp, sweep.worst) = worst_of(contenders());
    if (total_.first_bad) sweep.first_bad = worst_of({*total_.first_bad}).second;
    add_verdict(sweep);
    return sweep;
  }

 private:
  void run_lane(int lane, const SweepLanes& lanes) {
    keep_this_thread_serial();
    if (const auto reason = harness_.refusal(call_)) throw UnsupportedCase(*reason);
    StreamContext context;
    Arena arena(context.queue(harness_.target().device));
    HostRuns host_runs(harness_, call_, context, arena);
    const TensorView argument = arena.inputs().front();
    const Index width = size_of(job_.dtype);
    std::vector<std::byte> input_bytes(case_.dims.back().value * width);
    std::vector<std::byte> output_bytes(input_bytes.size());
    const TensorView inputs{job_.dtype, harness_.op().geometry(case_, 0), input_bytes.data()};
    const TensorView outputs{job_.dtype, inputs.geometry, output_bytes.data()};
    ScreenMemory screen_memory;
    SweepTally tally;
    const Index count = std::ssize(runs_);
    for (Index turn = next_run_++; turn < count; turn = next_run_++) {
      const PatternRun run = runs_[turn * kScatteringStep % count];
      write_patterns(run, inputs);
      for (Index done = 0; done < run.count; done += argument.size()) {
        write_patterns({run.first + done, run.count - done}, argument);
        if (host_runs.run(kNanPoison, kFirstRun).stray_write) writes_outside_ = true;
        std::memcpy(outputs.data + done * width, arena.outputs(kFirstRun).back().data,
                    std::min(argument.size(), run.count - done) * width);
      }
      const Tensors tensors{inputs, outputs};
      FinishedCall finished{tensors, tensors};
      if (argument.size() >= inputs.size() && !writes_outside_) {
        for (std::byte* const address : arena.device_addresses())
          finished.on_device.push_back({job_.dtype, inputs.geometry, address});
      }
      const std::unique_ptr<Runs> judged =
          finished_runs(harness_.op(), case_, host_runs.contract(), std::move(finished));
      const std::unique_ptr<Screen> screen =
          screen_for(lanes.screening, harness_, *judged, kFirstRun, context, screen_memory);
      tally.add({Tile(harness_.op(), case_), harness_.op(), host_runs.contract(), tensors, run}, screen.get(),
                inputs_ <= kMostInputsDecidedWhole);
      if (lane == 0 && lanes.on_progress)
        lanes.on_progress(static_cast<double>(turn + 1) / static_cast<double>(count));
    }
    const std::scoped_lock lock(mutex_);
    contract_ = host_runs.contract();
    total_.merge(tally);
  }

  // The inputs that could be the worst, given the fast reference's own error.
  std::vector<Suspect> contenders() const {
    std::vector<Suspect> suspects = total_.worst;
    const Suspect top = std::ranges::min(suspects, &Suspect::is_worse_than);
    if (std::isinf(top.ulp)) return {top};
    std::erase_if(suspects,
                  [&](const Suspect& each) { return each.ulp + each.ref_error_ulp < total_.surely_reached; });
    return suspects;
  }

  // Finds the worst of the suspects in multiprecision, and returns it with its error in ULP.
  std::pair<double, WorstInput> worst_of(std::vector<Suspect> suspects) const {
    constexpr int kOutput = 1;
    Case test_case = case_;
    test_case.dims.back().value = std::ssize(suspects);
    std::vector<std::byte> patterns(suspects.size() * static_cast<std::size_t>(size_of(job_.dtype)));
    const TensorView view{job_.dtype, harness_.op().geometry(test_case, 0), patterns.data()};
    for (Index i = 0; i < std::ssize(suspects); ++i)
      store_bits(job_.dtype, view.data, i, static_cast<std::uint64_t>(suspects[i].pattern));

    std::vector<std::string> true_values(suspects.size());
    harness_.op()
        .reference(test_case, {view, view}, contract_)
        .visit([&]<class Real>(const FastReference<Real>& fast) {
          parallel_for(std::ssize(suspects), 1, [&](Index i, Index /*count*/) {
            Expected<Real> expected;
            fast.expect(kOutput, i, {&expected, 1});
            true_values[i] = std::isnan(expected.value) ? "nan" : fmt::format("{}", expected.value);
            if (!std::isfinite(expected.value)) return;
            const Precise truth = fast.exact(kOutput, i);
            true_values[i] = truth.text(kSweepDigits);
            if (!std::isfinite(suspects[i].output)) return;
            const long double error = std::fabs((Precise(suspects[i].output) - truth).rounded());
            suspects[i].ulp = static_cast<double>(error / ulp_at(format_of(job_.dtype), expected.value));
          });
        });
    const auto worst = std::ranges::min_element(suspects, &Suspect::is_worse_than);
    return {worst->ulp,
            {decode(job_.dtype, static_cast<std::uint64_t>(worst->pattern)), worst->output,
             true_values[static_cast<std::size_t>(worst - suspects.begin())]}};
  }

  void add_verdict(Sweep& sweep) const {
    sweep.status = RowStatus::wrong;
    if (writes_outside_) {
      sweep.reason = "it writes outside its output";
    } else if (sweep.over_budget > 0) {
      sweep.reason = "the error is outside the proven budget on " + counted(sweep.over_budget, "input");
    } else if (sweep.excused == sweep.inputs) {
      sweep.status = RowStatus::unsupported;
      sweep.reason = "its contract promises nothing for any of these inputs";
    } else {
      sweep.status = RowStatus::ok;
      sweep.reason.clear();
    }
  }

  const Harness& harness_;
  SweepJob job_;
  std::vector<PatternRun> runs_;
  Index inputs_ = 0;
  Case case_;  // one row that holds a run, as it is judged
  Case call_;  // what the target gets; a run may take several
  std::atomic<Index> next_run_ = 0;
  std::atomic<bool> writes_outside_ = false;
  std::mutex mutex_;
  Contract contract_;
  SweepTally total_;
};

}  // namespace

Sweep run_sweep(const Harness& harness, const SweepJob& job, const SweepLanes& lanes) {
  const auto start = std::chrono::steady_clock::now();
  Sweeper sweeper(harness, job);
  sweeper.run(lanes);
  Sweep sweep = sweeper.result();
  sweep.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return sweep;
}

}  // namespace ulpfuzz::bench
