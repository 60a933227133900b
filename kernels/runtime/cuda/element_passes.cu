#include <algorithm>
#include <tuple>

#include "core/dtype.hpp"
#include "kernels/runtime/cuda/element_passes.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kThreads = 256;
constexpr Index kMostBlocks = 1 << 12;

// A thread takes so many elements, kThreads apart. It finds each from the last while they share a row.
constexpr Index kRun = 8;

using Word = unsigned long long;

// locate(number) gives an element's place, and step(place) that of the element kThreads further along the
// last axis.
template <class Locate, class Step, class Body>
__device__ void for_each_place(Index count, Index row_length, Locate locate, Step step, Body body) {
  for (Index first = blockIdx.x * kThreads * kRun + threadIdx.x; first < count;
       first += gridDim.x * kThreads * kRun) {
    auto place = locate(first);
    Index column = row_length > kThreads ? first % row_length : row_length;
    for (Index number = first;;) {
      body(place);
      number += kThreads;
      column += kThreads;
      if (number >= min(count, first + kThreads * kRun)) break;
      if (column < row_length) {
        place = step(place);
      } else {
        place = locate(number);
        column = row_length > kThreads ? column - row_length : row_length;
      }
    }
  }
}

template <class Body>
__device__ void for_each_element(const ElementWalk& walk, Body body) {
  const ElementWalk::Axis last = walk.rank > 0 ? walk.axes[walk.rank - 1] : ElementWalk::Axis{};
  for_each_place(
      walk.count, last.extent, [&](Index number) { return walk.locate(number); },
      [&](ElementWalk::Offsets at) {
        return ElementWalk::Offsets{at.from + kThreads * last.strides.from,
                                    at.to + kThreads * last.strides.to};
      },
      body);
}

template <DType kDType>
using Bits = std::tuple_element_t<std::bit_width(static_cast<unsigned>(size_of(kDType))) - 1,
                                  std::tuple<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>>;

template <DType kDType>
__global__ void generate_kernel(const __grid_constant__ FillPlan plan, void* memory, bool cancels,
                                std::uint64_t poison) {
  static_assert(kThreads % 2 == 0, "a step must not change which of a pair an element is");
  auto* data = static_cast<Bits<kDType>*>(memory);
  const FillPlan::Axis last = plan.rank > 0 ? plan.axes[plan.rank - 1] : FillPlan::Axis{};
  const FillPlan::Axis from_zero{last.extent, last.stride, last.weight, last.pair_weight, 0, last.is_across};
  for_each_place(
      plan.count, last.extent, [&](Index number) { return plan.locate(number, plan.rank); },
      [&](FillPlan::Place place) { return FillPlan::advance(place, from_zero, kThreads); },
      [&](FillPlan::Place place) {
        const std::uint64_t bits =
            element_bits(plan.recipe, is_quantized(kDType) ? plan.dtype : kDType, plan.key, place.site);
        data[place.offset] = static_cast<Bits<kDType>>(cancels ? data[place.offset] ^ bits ^ poison : bits);
      });
}

template <DType kDType>
__global__ void copy_kernel(const __grid_constant__ ElementWalk walk, void* to, const void* from) {
  for_each_element(walk, [&](ElementWalk::Offsets at) {
    static_cast<Bits<kDType>*>(to)[at.to] = static_cast<const Bits<kDType>*>(from)[at.from];
  });
}

template <DType kDType>
__global__ void digest_kernel(const __grid_constant__ ElementWalk walk, const void* from, Word* total) {
  Word sum = 0;
  for_each_element(walk, [&](ElementWalk::Offsets at) {
    sum += digest_term(kDType, at.to, static_cast<const Bits<kDType>*>(from)[at.from]);
  });
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

__global__ void find_other_kernel(const Word* words, Index count, Word poison, Word* first) {
  Word earliest = ~Word{0};
#pragma unroll 4
  for (Index number = blockIdx.x * kThreads + threadIdx.x; number < count; number += gridDim.x * kThreads) {
    if (const Word flipped = words[number] ^ poison; flipped != 0)
      earliest = min(earliest, static_cast<Word>(8 * number + bottom_bit(flipped) / 8));
  }
  if (earliest != ~Word{0}) atomicMin(first, earliest);
}

__global__ void transfer_kernel(const __grid_constant__ Transfers transfers) {
  const Index thread = blockIdx.x * kThreads + threadIdx.x;
  const Index threads = gridDim.x * kThreads;
  for (const auto& [to, from, value, bytes] : transfers) {
    const bool is_aligned = (reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) %
                                sizeof(ulonglong2) ==
                            0;
    const Index wide = is_aligned ? bytes / Index{sizeof(ulonglong2)} : 0;
    const Word filling = repeated_byte(static_cast<std::uint8_t>(value));
    for (Index i = thread; i < wide; i += threads)
      reinterpret_cast<ulonglong2*>(to)[i] =
          from != nullptr ? reinterpret_cast<const ulonglong2*>(from)[i] : ulonglong2{filling, filling};
    for (Index i = wide * Index{sizeof(ulonglong2)} + thread; i < bytes; i += threads)
      to[i] = from != nullptr ? from[i] : value;
  }
}

template <class Kernel, class... Arguments>
cudaError_t launch(Kernel kernel, Index count, cudaStream_t stream, Arguments... arguments) {
  const auto blocks =
      static_cast<unsigned>(std::clamp<Index>(ceil_div(count, kThreads * kRun), 1, kMostBlocks));
  kernel<<<blocks, kThreads, 0, stream>>>(arguments...);
  return cudaGetLastError();
}

cudaError_t launch_recipe(const FillPlan& plan, void* data, bool cancels, std::uint8_t poison,
                          cudaStream_t stream) {
  return with_constant(plan.dtype, [&](auto dtype) {
    return launch(generate_kernel<decltype(dtype)::value>, plan.count, stream, plan, data, cancels,
                  repeated_byte(poison));
  });
}

}  // namespace

cudaError_t launch_generate(const FillPlan& plan, void* data, cudaStream_t stream) {
  return launch_recipe(plan, data, false, 0, stream);
}

cudaError_t launch_cancel(const FillPlan& plan, void* data, std::uint8_t value, cudaStream_t stream) {
  return launch_recipe(plan, data, true, value, stream);
}

cudaError_t launch_copy_elements(const ElementWalk& walk, void* to, const void* from, cudaStream_t stream) {
  // Beside other lanes' kernels, a copy engine takes several times as long as a kernel.
  if (walk.rank == 1 && walk.axes[0].strides.from == 1 && walk.axes[0].strides.to == 1)
    return launch_transfer({Transfer{.to = static_cast<std::byte*>(to),
                                     .from = static_cast<const std::byte*>(from),
                                     .bytes = walk.count * size_of(walk.dtype)}},
                           stream);
  return with_constant(walk.dtype, [&](auto dtype) {
    return launch(copy_kernel<decltype(dtype)::value>, walk.count, stream, walk, to, from);
  });
}

cudaError_t launch_transfer(const Transfers& transfers, cudaStream_t stream) {
  // A load from the host takes long, so each thread of a copy makes only one.
  Index count = 0;
  for (const Transfer& each : transfers)
    count = std::max(count, each.bytes / Index{sizeof(ulonglong2)} * (each.from != nullptr ? kRun : 1));
  return launch(transfer_kernel, count, stream, transfers);
}

cudaError_t launch_digest(const ElementWalk& walk, const void* from, void* sum, cudaStream_t stream) {
  return with_constant(walk.dtype, [&](auto dtype) {
    return launch(digest_kernel<decltype(dtype)::value>, walk.count, stream, walk, from,
                  static_cast<Word*>(sum));
  });
}

cudaError_t launch_find_other(const void* from, Index bytes, std::uint8_t value, void* first,
                              cudaStream_t stream) {
  return launch(find_other_kernel, bytes / 8, stream, static_cast<const Word*>(from), bytes / 8,
                Word{repeated_byte(value)}, static_cast<Word*>(first));
}

}  // namespace ulpfuzz
