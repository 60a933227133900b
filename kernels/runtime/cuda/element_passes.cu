#include <algorithm>

#include "kernels/runtime/cuda/element_passes.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kThreads = 256;
constexpr Index kMostBlocks = 1 << 12;

using Word = unsigned long long;

template <class Body>
__device__ void for_each_number(Index count, Body body) {
  const Index step = Index{gridDim.x} * blockDim.x;
  for (Index number = Index{blockIdx.x} * blockDim.x + threadIdx.x; number < count; number += step)
    body(number);
}

__device__ std::uint64_t load(DType dtype, const void* data, Index offset) {
  switch (size_of(dtype)) {
    case 1: return static_cast<const std::uint8_t*>(data)[offset];
    case 2: return static_cast<const std::uint16_t*>(data)[offset];
    case 4: return static_cast<const std::uint32_t*>(data)[offset];
    default: return static_cast<const std::uint64_t*>(data)[offset];
  }
}

__device__ void store(DType dtype, void* data, Index offset, std::uint64_t bits) {
  switch (size_of(dtype)) {
    case 1: static_cast<std::uint8_t*>(data)[offset] = static_cast<std::uint8_t>(bits); break;
    case 2: static_cast<std::uint16_t*>(data)[offset] = static_cast<std::uint16_t>(bits); break;
    case 4: static_cast<std::uint32_t*>(data)[offset] = static_cast<std::uint32_t>(bits); break;
    default: static_cast<std::uint64_t*>(data)[offset] = bits; break;
  }
}

__global__ void generate_kernel(FillPlan plan, void* data, bool cancels, std::uint64_t poison) {
  for_each_number(plan.count, [&](Index number) {
    const FillPlan::Place place = plan.locate(number, plan.rank);
    const std::uint64_t bits = element_bits(plan.recipe, plan.dtype, plan.key, place.site);
    store(plan.dtype, data, place.offset,
          cancels ? load(plan.dtype, data, place.offset) ^ bits ^ poison : bits);
  });
}

__global__ void copy_kernel(ElementWalk walk, void* to, const void* from) {
  for_each_number(walk.count, [&](Index number) {
    const ElementWalk::Offsets at = walk.locate(number);
    store(walk.dtype, to, at.to, load(walk.dtype, from, at.from));
  });
}

__global__ void digest_kernel(ElementWalk walk, const void* from, Word* total) {
  Word sum = 0;
  for_each_number(walk.count, [&](Index number) {
    const ElementWalk::Offsets at = walk.locate(number);
    sum += digest_term(walk.dtype, at.to, load(walk.dtype, from, at.from));
  });
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

__global__ void find_other_kernel(const Word* words, Index count, Word poison, Word* first) {
  Word earliest = ~Word{0};
  for_each_number(count, [&](Index number) {
    if (const Word flipped = words[number] ^ poison; flipped != 0)
      earliest =
          min(earliest, static_cast<Word>(8 * number + (__ffsll(static_cast<long long>(flipped)) - 1) / 8));
  });
  if (earliest != ~Word{0}) atomicMin(first, earliest);
}

template <class Kernel, class... Arguments>
cudaError_t launch(Kernel kernel, Index count, cudaStream_t stream, Arguments... arguments) {
  const auto blocks = static_cast<unsigned>(std::clamp<Index>(ceil_div(count, kThreads), 1, kMostBlocks));
  kernel<<<blocks, kThreads, 0, stream>>>(arguments...);
  return cudaGetLastError();
}

}  // namespace

cudaError_t launch_generate(const FillPlan& plan, void* data, cudaStream_t stream) {
  return launch(generate_kernel, plan.count, stream, plan, data, false, std::uint64_t{0});
}

cudaError_t launch_cancel(const FillPlan& plan, void* data, std::uint8_t value, cudaStream_t stream) {
  return launch(generate_kernel, plan.count, stream, plan, data, true, repeated_byte(value));
}

cudaError_t launch_copy_elements(const ElementWalk& walk, void* to, const void* from, cudaStream_t stream) {
  return launch(copy_kernel, walk.count, stream, walk, to, from);
}

cudaError_t launch_digest(const ElementWalk& walk, const void* from, void* sum, cudaStream_t stream) {
  return launch(digest_kernel, walk.count, stream, walk, from, static_cast<Word*>(sum));
}

cudaError_t launch_find_other(const void* from, Index bytes, std::uint8_t value, void* first,
                              cudaStream_t stream) {
  return launch(find_other_kernel, bytes / 8, stream, static_cast<const Word*>(from), bytes / 8,
                Word{repeated_byte(value)}, static_cast<Word*>(first));
}

}  // namespace ulpfuzz
