#pragma once

#include "kernels/cuda/rows_call.cuh"

namespace ulpfuzz::api {

constexpr int kHeldPacks = Split::kPacksPerThread;
constexpr int kLargestHoldingTeam = 1024;

template <class T>
struct Held {
  Pack<T> packs[kHeldPacks];
};

// Like Row, for a row that fits in its team's registers, and so is read once however often it is used.
template <class T>
class HeldRow {
 public:
  using Real = Wide<T>;
  static constexpr int kPack = Pack<T>::kSize;

  __device__ HeldRow(int team, Index row, Index rows, int cols)
      : team_(team),
        first_((static_cast<int>(threadIdx.x) & (team - 1)) * kPack),
        cols_(row < rows ? cols : 0),
        row_(row < rows ? row : 0) {}

  __device__ Line<T> of(const View& matrix) const { return {&matrix.at<T>(row_), matrix.strides[1]}; }
  __device__ static const Held<T>& of(const Held<T>& held) { return held; }
  __device__ static Line<T> whole(const View& vector) { return Row<T>::whole(vector); }

  __device__ Held<T> hold(const View& matrix) const {
    const Line<T> line = of(matrix);
    Held<T> held;
    // With no branch between them, all the loads are in flight at once.
    if (line.is_packed && left(kHeldPacks - 1) >= kPack) {
#pragma unroll
      for (int i = 0; i < kHeldPacks; ++i) held.packs[i] = line.read_packed(column(i));
    } else {
#pragma unroll
      for (int i = 0; i < kHeldPacks; ++i) held.packs[i] = line.read(column(i), left(i));
    }
    return held;
  }

  template <class State, class Term>
  __device__ State reduce(Term term, const Held<T>& held) const {
    State state;
#pragma unroll
    for (int i = 0; i < kHeldPacks; ++i) {
      Real terms[kPack];
#pragma unroll
      for (int e = 0; e < kPack; ++e) terms[e] = term(Real(held.packs[i].at[e]));
      if (left(i) >= kPack) {
        state.merge(state_of<State>(terms, kPack));
      } else if (left(i) > 0) {
        state.merge(state_of<State>(terms, left(i)));
      }
    }
    return across_team(state);
  }

  template <class Term>
  __device__ Real sum(Term term, const Held<T>& held) const {
    return reduce<Total<Real>>(term, held).value;
  }

  template <class Value, class... Lines>
  __device__ void write(Line<T> out, Value value, const Held<T>& held, Lines... lines) const {
    const auto of_packs = [&](const auto&... packs) {
      Pack<T> result;
#pragma unroll
      for (int e = 0; e < kPack; ++e) result.at[e] = T(value(Real(packs.at[e])...));
      return result;
    };
#pragma unroll
    for (int i = 0; i < kHeldPacks; ++i) {
      if (left(i) > 0)
        out.write(column(i), left(i), of_packs(held.packs[i], lines.read(column(i), left(i))...));
    }
  }

 private:
  __device__ int column(int pack) const { return first_ + pack * team_ * kPack; }
  // Not clamped to a pack: ptxas 13.0 gets `max(0, min(n, kPack)) == kPack` wrong for sm_90.
  __device__ int left(int pack) const { return cols_ - column(pack); }

  template <class State>
  __device__ State across_team(State state) const {
    __shared__ __align__(8) char memory[kLargestHoldingTeam / 32 * sizeof(State)];
    state = across_lanes(state, min(team_, 32));
    if (team_ <= 32) return state;
    State* of_warp = reinterpret_cast<State*>(memory);
    const unsigned warp = threadIdx.x / 32, warps = team_ / 32;
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[warp] = state;
    __syncthreads();
    return across_lanes(of_warp[(warp & ~(warps - 1)) + (threadIdx.x & (warps - 1))], team_ / 32);
  }

  int team_, first_, cols_;
  Index row_;
};

template <class T, class Program>
__global__ void __launch_bounds__(kLargestHoldingTeam)
    held_row_kernel(Program program, int team, Index rows, int cols) {
  const int shift = __ffs(team) - 1;
  const Index teams = blockDim.x >> shift;
  for (Index first = blockIdx.x * teams; first < rows; first += gridDim.x * teams) {
    HeldRow<T> share(team, first + (threadIdx.x >> shift), rows, cols);
    program(share);
  }
}

// For a program that reads `x` more than once and writes a row. Its sums are no deeper than a Split says.
template <class T, class Program>
void run_rows_again(const Program& program, const View& x, int reductions, void* workspace, void* stream) {
  const Split split = split_of<T>(x);
  constexpr Index kPerThread = kHeldPacks * Pack<T>::kSize;
  if (split.parts > 1) return run_rows<T>(program, split, reductions, Result::per_element, workspace, stream);
  static_assert(kLargestHoldingTeam * kPerThread >= Split::kPartLength);
  int team = split.team;
  while (team * kPerThread < split.cols) team *= 2;
  const int threads = std::max(team, kBlockThreads);
  launch(held_row_kernel<T, Program>, {blocks_for(split.rows * team, threads), threads}, stream, program,
         team, split.rows, static_cast<int>(split.cols));
}

}  // namespace ulpfuzz::api
