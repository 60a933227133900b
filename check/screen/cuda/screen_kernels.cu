#include "check/screen/cuda/screen_kernels.hpp"
#include "reference/ops/screens.hpp"

namespace ulpfuzz {
namespace {

using Word = unsigned long long;

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = ~0U;
constexpr int kJudgingThreads = 128;

// Small blocks spread a table of a few long rows over all the multiprocessors.
constexpr int kTableThreads = 64;

// More threads than can run at once would only construct the op's object more often.
constexpr Index kThreadsPerMultiprocessor = 4096;

// Entries may point into `constants`, so those lie in global memory.
template <class Screened, bool kInBlocks>
__global__ void __launch_bounds__(kScreenBlock, kInBlocks ? 1 : 2)
    fill_table(const typename Screened::Constants* __restrict__ constants,
               const __grid_constant__ PlainCase inputs, int variant, std::byte* memory, int pass) {
  ScreenTables tables(memory, pass, kInBlocks, Index{blockIdx.x} * blockDim.x + threadIdx.x,
                      Index{gridDim.x} * blockDim.x);
  Screened(*constants, inputs, tables, variant);
}

template <class Number, class Combine>
__device__ Number across_warp(Number own, Combine combine) {
  for (int step = kWarp / 2; step > 0; step /= 2) own = combine(own, __shfl_xor_sync(kWholeWarp, own, step));
  return own;
}

__device__ void add_up(Index own, Index& total) {
  const Index sum = across_warp(own, std::plus<>());
  if (threadIdx.x % kWarp == 0 && sum != 0)
    atomicAdd(reinterpret_cast<Word*>(&total), static_cast<Word>(sum));
}

// For 64-bit numbers that are not negative. Such doubles order as their bits do.
template <class Number>
__device__ void keep_largest(Number own, Number& largest) {
  const Number most = across_warp(own, [](Number one, Number other) { return greater(one, other); });
  if (threadIdx.x % kWarp == 0) atomicMax(reinterpret_cast<Word*>(&largest), std::bit_cast<Word>(most));
}

// A warp takes one group of elements at a time. Constants that are arguments need no loads and no registers.
template <class Screened>
__global__ void __launch_bounds__(kJudgingThreads, 4)
    judge_output(const __grid_constant__ typename Screened::Constants constants,
                 const __grid_constant__ PlainCase inputs, int variant, std::byte* memory,
                 const __grid_constant__ ScreenOutput output, ScreenTally* __restrict__ tally) {
  static_assert(kGroupElements == 2 * kWarp);
  ScreenTables tables(memory, ScreenTables::kJudging, false, 0, 1);
  const Screened screened(constants, inputs, tables, variant);
  const Index warp = (Index{blockIdx.x} * blockDim.x + threadIdx.x) / kWarp;
  const Index warps = Index{gridDim.x} * blockDim.x / kWarp;
  Accuracy accuracy;
  Index doubts = 0;
  ScreenFailures failures;
  for (Index first = warp * kGroupElements; first < output.size; first += warps * kGroupElements) {
    GroupShare earlier;
    GroupShare later;
#pragma unroll 1
    for (Index position = first + threadIdx.x % kWarp; position < lesser(first + kGroupElements, output.size);
         position += kWarp) {
      const double got = output.at(position);
      const Expected<double> expected = screened.expect(output.operand, position);
      if (position == output.sampled) tally->sample = expected;
      earlier = later;
      later = output.screen(position, got, expected, accuracy, doubts, failures);
    }
    if (__any_sync(kWholeWarp, earlier.exceeds_typical || later.exceeds_typical) &&
        !(across_warp(earlier.surplus() + later.surplus(), std::plus<>()) <= 0) && threadIdx.x % kWarp == 0)
      ++doubts;
  }
  add_up(accuracy.elements, tally->accuracy.elements);
  add_up(accuracy.undecided, tally->accuracy.undecided);
  add_up(doubts, tally->doubts);
  for (std::size_t number = 0; number < failures.size(); ++number) {
    if (!__any_sync(kWholeWarp, failures[number].count > 0)) continue;
    add_up(failures[number].count, tally->failures[number].count);
    keep_largest(failures[number].worst, tally->failures[number].worst);
  }
  keep_largest(accuracy.max_ulp, tally->accuracy.max_ulp);
  keep_largest(accuracy.budget_share, tally->accuracy.budget_share);
}

// A warp takes one stretch at a time. Its sums are added in a fixed order, so they repeat.
__global__ void __launch_bounds__(kScreenBlock) tally_errors(const __grid_constant__ ScreenOutput output) {
  __shared__ unsigned counts[UlpHistogram::kBins];
  for (Index bin = threadIdx.x; bin < UlpHistogram::kBins; bin += blockDim.x) counts[bin] = 0;
  __syncthreads();
  const ScreenStretches& stretches = output.stretches;
  const Index warps = Index{gridDim.x} * blockDim.x / kWarp;
  for (Index number = (Index{blockIdx.x} * blockDim.x + threadIdx.x) / kWarp; number < stretches.count;
       number += warps) {
    ErrorTally tally;
    for (Index position = stretches.bounds[number] + threadIdx.x % kWarp;
         position < stretches.bounds[number + 1]; position += kWarp) {
      const double ulp = output.add_error(position, tally);
      if (ulp != ErrorTally::kExcused) atomicAdd(&counts[UlpHistogram::bin_of(ulp)], 1);
    }
    for (int step = kWarp / 2; step > 0; step /= 2) {
      auto words = std::bit_cast<std::array<Word, sizeof tally / sizeof(Word)>>(tally);
      for (Word& word : words) word = __shfl_xor_sync(kWholeWarp, word, step);
      tally.merge(std::bit_cast<ErrorTally>(words));
    }
    if (threadIdx.x % kWarp == 0) stretches.tallies[number] = tally;
  }
  __syncthreads();
  for (Index bin = threadIdx.x; bin < UlpHistogram::kBins; bin += blockDim.x) {
    if (counts[bin] != 0)
      atomicAdd(reinterpret_cast<Word*>(&stretches.histogram->count_in(bin)), Word{counts[bin]});
  }
}

constexpr int kTimedThreads = 1024;
constexpr int kTimedOperations = 256;

// It counts one multiprocessor's cycles, so that other lanes' work does not slow it. The least of several
// tries leaves out a preemption.
__global__ void time_f64(double factor, double* operations_per_cycle) {
  double value = threadIdx.x;
  long long least = LLONG_MAX;
  for (int tried = 0; tried < 4; ++tried) {
    __syncthreads();
    const long long start = clock64();
    for (int done = 0; done < kTimedOperations; ++done) value = fma(value, factor, factor);
    __syncthreads_or(value < 0);
    least = min(least, clock64() - start);
  }
  if (threadIdx.x == 0) *operations_per_cycle = kTimedThreads * kTimedOperations / static_cast<double>(least);
}

unsigned blocks_for(Index threads, int block, int multiprocessors) {
  return static_cast<unsigned>(
      ceil_div(std::min(threads, multiprocessors * kThreadsPerMultiprocessor), block));
}

template <class Screened>
cudaError_t launch_as(const ScreenJob& job, int multiprocessors, cudaStream_t stream) {
  const auto* constants = reinterpret_cast<const typename Screened::Constants*>(job.constants);
  for (int pass = 0; pass < job.plan.table_count; ++pass) {
    const auto [threads, in_blocks] = job.plan.tables[pass];
    if (threads == 0) continue;
    const int block = in_blocks || threads > multiprocessors * kScreenBlock ? kScreenBlock : kTableThreads;
    const auto kernel = in_blocks ? fill_table<Screened, true> : fill_table<Screened, false>;
    kernel<<<blocks_for(threads, block, multiprocessors), block, 0, stream>>>(
        constants, job.inputs, job.program.variant, job.tables, pass);
    if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) return status;
  }
  for (const ScreenOutput& output : job.outputs) {
    const unsigned blocks =
        blocks_for(ceil_div(output.size, kGroupElements) * kWarp, kJudgingThreads, multiprocessors);
    judge_output<Screened><<<blocks, kJudgingThreads, 0, stream>>>(
        *reinterpret_cast<const typename Screened::Constants*>(job.program.constants.data()), job.inputs,
        job.program.variant, job.tables, output, job.tallies + output.operand);
    if (const Index count = output.stretches.count; count > 0)
      tally_errors<<<blocks_for(count * kWarp, kScreenBlock, multiprocessors), kScreenBlock, 0, stream>>>(
          output);
    if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

}  // namespace

ScreenPlan plan_screen(const ScreenProgram& program, const PlainCase& inputs) {
  return ops::Screens::plan(program, inputs);
}

cudaError_t launch_screen(const ScreenJob& job, int multiprocessors, cudaStream_t stream) {
  cudaError_t status = cudaSuccess;
  ops::Screens::visit(job.program, [&]<class Screened>(std::type_identity<Screened> /*type*/) {
    status = launch_as<Screened>(job, multiprocessors, stream);
  });
  return status;
}

cudaError_t launch_f64_timer(double* operations_per_cycle, cudaStream_t stream) {
  time_f64<<<1, kTimedThreads, 0, stream>>>(0.5, operations_per_cycle);
  return cudaGetLastError();
}

}  // namespace ulpfuzz
