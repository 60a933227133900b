#pragma once

#include <utility>

#include "kernels/cuda/launch_call.cuh"

namespace ulpfuzz::api {

template <class T>
struct alignas(16) Pack {
  static constexpr int kSize = 16 / sizeof(T);
  T at[kSize];
};

// Not inlined, as these are the rare paths of many kernels.
template <class T>
__device__ __noinline__ Pack<T> gather(const T* first, Index stride, int count) {
  Pack<T> pack{};
#pragma unroll
  for (int e = 0; e < Pack<T>::kSize; ++e) {
    if (e < count) pack.at[e] = first[e * stride];
  }
  return pack;
}
template <class T>
__device__ __noinline__ void scatter(T* first, Index stride, int count, Pack<T> pack) {
#pragma unroll
  for (int e = 0; e < Pack<T>::kSize; ++e) {
    if (e < count) first[e * stride] = pack.at[e];
  }
}

// A row of a matrix, or a vector. It moves a pack at once if it is contiguous and aligned.
template <class T>
struct Line {
  __device__ Line(T* first, Index step)
      : data(first),
        stride(step),
        is_packed(first != nullptr && step == 1 && reinterpret_cast<std::uintptr_t>(first) % 16 == 0) {}

  __device__ Pack<T> read_packed(Index j) const {
    const uint4 bits = *reinterpret_cast<const uint4*>(data + j);
    Pack<T> pack;
    memcpy(&pack, &bits, sizeof pack);
    return pack;
  }

  // A pack, or `count` elements if that is fewer. An absent operand reads as zeros.
  __device__ Pack<T> read(Index j, int count) const {
    if (is_packed && count >= Pack<T>::kSize) return read_packed(j);
    return data != nullptr && count > 0 ? gather(data + j * stride, stride, count) : Pack<T>{};
  }
  __device__ void write(Index j, int count, const Pack<T>& pack) const {
    if (is_packed && count >= Pack<T>::kSize) {
      uint4 bits;
      memcpy(&bits, &pack, sizeof bits);
      *reinterpret_cast<uint4*>(data + j) = bits;
    } else if (data != nullptr && count > 0) {
      scatter(data + j * stride, stride, count, pack);
    }
  }

  T* data;
  Index stride;
  bool is_packed;
};

// A program that reads its row again wants each block's rows to stay in the cache. One that does not wants
// more work for each thread, to pay for the team's reduction. One whose parts never meet can have short ones.
enum class Walk { again, once, in_short_parts };

// How rows are shared out. A team of 1 to 256 threads takes a row, or one part of a long row. It depends on
// the row's length alone, so a row gets the same bits in any batch and any layout.
struct Split {
  static constexpr Index kPartLength = 16384;
  static constexpr Index kMostParts = 1024;
  static constexpr Index kPacksPerThread = 4;
  static constexpr Index kMostReductions = 3;
  static constexpr Index kStateBytes = 32;

  Split(Index row_count, Index length, Index pack_size, Walk walk) : rows(row_count), cols(length) {
    const Index shortest =
        walk == Walk::in_short_parts ? kBlockThreads * kPacksPerThread * pack_size : kPartLength;
    part_length = shortest * std::max<Index>(blocks_for(cols, shortest * kMostParts), 1);
    parts = std::max<Index>(blocks_for(cols, part_length), 1);
    const Index packs = blocks_for(std::min(cols, part_length), pack_size);
    // A thread's chain of additions stays within about the root of the row's length.
    const Index each = kPacksPerThread * (walk != Walk::once || packs < 32 ? 1 : packs < 256 ? 2 : 4);
    while (team < kBlockThreads && (parts > 1 || team * each < packs)) team *= 2;
    constexpr Index kTeamDepth = 5 + kBlockThreads / 32;
    part_depth = pack_size + blocks_for(packs, team) + kTeamDepth;
    depth = part_depth + (parts > 1 ? blocks_for(parts, team) + kTeamDepth : 0);
  }

  Index workspace_bytes() const { return parts > 1 ? rows * parts * kMostReductions * kStateBytes : 0; }

  Index rows, cols, part_length, parts;
  int team = 1;
  Index part_depth, depth;  // the most additions after any one term
};

// A state of a reduction starts as that of no terms, and merges with another. That of one pack's terms is
// merged from those of single terms, unless the state has a better way as its function `of`.
template <class State, class Term, int kSize>
__device__ State state_of(const Term (&terms)[kSize], int count) {
  if constexpr (requires { State::of(terms, count); }) {
    return State::of(terms, count);
  } else {
    State state{terms[0]};
#pragma unroll
    for (int e = 1; e < kSize; ++e) {
      if (e < count) state.merge({terms[e]});
    }
    return state;
  }
}

template <class R>
struct Total {
  __device__ void merge(const Total& other) { value += other.value; }

  R value = 0;
};

template <class State, class Move>
__device__ State shuffled(State state, Move move) {
  int words[sizeof(State) / sizeof(int)];
  memcpy(words, &state, sizeof state);
  for (int& word : words) word = move(word);
  memcpy(&state, words, sizeof state);
  return state;
}

// Over each `width` neighbours in a warp, which all get the same bits.
template <class State>
__device__ State across_lanes(State state, int width) {
#pragma unroll 1
  for (int step = 1; step < width; step *= 2)
    state.merge(shuffled(state, [&](int word) { return __shfl_down_sync(~0U, word, step, width); }));
  return shuffled(state, [&](int word) { return __shfl_sync(~0U, word, 0, width); });
}

// One thread's share of a row. A program calls `reduce` a fixed number of times, and then writes; every
// thread of a block must make the same calls. A split row needs a launch for each reduction and one to write:
// each launch runs the whole program, takes the earlier reductions' parts from the workspace, and does no
// work after its own.
template <class T>
class Row {
 public:
  using Real = Wide<T>;
  static constexpr int kPack = Pack<T>::kSize;

  __device__ Row(const Split& split, Index row, Index part, int launch_number, void* workspace)
      : team_(split.team),
        lane_(static_cast<int>(threadIdx.x) & (split.team - 1)),
        parts_(static_cast<int>(split.parts)),
        part_(static_cast<int>(part)),
        reductions_to_replay_(launch_number),
        is_active_(row < split.rows),
        row_(is_active_ ? row : 0),
        first_(part * split.part_length),
        last_(is_active_ ? min(first_ + split.part_length, split.cols) : 0),
        states_(static_cast<char*>(workspace) + row_ * parts_ * Split::kMostReductions * Split::kStateBytes) {
  }

  __device__ Index number() const { return row_; }
  __device__ Line<T> of(const View& matrix) const {
    return {matrix.data != nullptr ? &matrix.at<T>(row_) : nullptr, matrix.strides[1]};
  }
  __device__ static const View& hold(const View& matrix) { return matrix; }  // see HeldRow
  __device__ static Line<T> whole(const View& vector) {
    return {static_cast<T*>(vector.data), vector.strides[0]};
  }

  // True for one thread of each part, or of the row, once the reductions are complete.
  __device__ bool leads_part() const { return is_active_ && lane_ == 0; }
  __device__ bool leads() const { return leads_part() && part_ == 0; }

  // Calls visit(column, count, a pack of each line). Several packs are loaded before any is used.
  template <class Visit, class... Lines>
  __device__ void for_each_pack(Visit visit, Lines... lines) const {
    constexpr int kInFlight = sizeof...(Lines) > 2 ? 1 : (kPack == 8 ? 2 : 4) / sizeof...(Lines);
    const int step = team_ * kPack;
#pragma unroll 1
    for (Index j = first_ + lane_ * kPack; j < last_; j += step * kInFlight) {
      Pack<T> packs[kInFlight][sizeof...(Lines)];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        int line = 0;
        ((packs[i][line++] = lines.read(j + i * step, count_at(j + i * step))), ...);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (const int count = count_at(j + i * step); count > 0) visit(j + i * step, count, packs[i]);
      }
    }
  }

  // Over this team's part alone, of term(an element of each line).
  template <class State, class Term, class... Lines>
  __device__ State reduce_part(Term term, Lines... lines) const {
    State state;
    for_each_pack(
        [&](Index /*j*/, int count, const Pack<T>* packs) {
          decltype(apply(term, packs, 0, std::index_sequence_for<Lines...>())) terms[kPack];
#pragma unroll
          for (int e = 0; e < kPack; ++e)
            terms[e] = apply(term, packs, e, std::index_sequence_for<Lines...>());
          state.merge(state_of<State>(terms, count));
        },
        lines...);
    return across_team(state);
  }

  // Over the whole row. With kBeforePart, over the parts before this one.
  template <class State, bool kBeforePart = false, class Term, class... Lines>
  __device__ State reduce(Term term, Lines... lines) {
    static_assert(sizeof(State) <= Split::kStateBytes);
    auto* of_part = reinterpret_cast<State*>(states_);
    states_ += parts_ * Split::kStateBytes;
    State state;
    if (reductions_to_replay_-- > 0) {
      for (int part = lane_; part < (kBeforePart ? part_ : parts_); part += team_) state.merge(of_part[part]);
      return across_team(state);
    }
    if (!is_active_ && parts_ > 1) return state;  // then the team is the whole block
    if (kBeforePart && parts_ == 1) return state;
    state = reduce_part<State>(term, lines...);
    if (parts_ == 1) return state;
    if (lane_ == 0) of_part[part_] = state;
    is_active_ = false;
    last_ = 0;
    return state;
  }

  template <class Term, class... Lines>
  __device__ Real sum(Term term, Lines... lines) {
    return reduce<Total<Real>>(term, lines...).value;
  }

  // out = value(an element of each line)
  template <class Value, class... Lines>
  __device__ void write(Line<T> out, Value value, Lines... lines) const {
    for_each_pack(
        [&](Index j, int count, const Pack<T>* packs) {
          Pack<T> result;
#pragma unroll
          for (int e = 0; e < kPack; ++e)
            result.at[e] = T(apply(value, packs, e, std::index_sequence_for<Lines...>()));
          out.write(j, count, result);
        },
        lines...);
  }

  // out = carry + the running sum of x over this part
  __device__ void scan(Line<T> out, Line<T> x, Real carry) const {
    __shared__ Real of_warp[kBlockThreads / 32];
    const int width = min(team_, 32);
    const int warp = static_cast<int>(threadIdx.x) / 32;
    // A team beyond the last row has nothing to do, but its block's barriers need it.
    for (Index tile = first_; __syncthreads_or(tile < last_) != 0; tile += team_ * kPack) {
      const Index j = tile + lane_ * kPack;
      Pack<T> pack = x.read(j, count_at(j));
      Real sums[kPack] = {Real(pack.at[0])};
#pragma unroll
      for (int e = 1; e < kPack; ++e) sums[e] = sums[e - 1] + Real(pack.at[e]);
      Real through = sums[kPack - 1];
      for (int step = 1; step < width; step *= 2) {
        const Real earlier = __shfl_up_sync(~0U, through, step, width);
        if (lane_ % 32 >= step) through += earlier;
      }
      Real before = __shfl_up_sync(~0U, through, 1, width);
      if (lane_ % 32 == 0) before = 0;
      Real total = __shfl_sync(~0U, through, width - 1, width);
      if (team_ > 32) {
        if (lane_ % 32 == 0) of_warp[warp] = total;
        __syncthreads();
        total = 0;
        for (int other = warp - lane_ / 32; other < warp - lane_ / 32 + team_ / 32; ++other) {
          if (other == warp) before += total;
          total += of_warp[other];
        }
      }
#pragma unroll
      for (int e = 0; e < kPack; ++e) pack.at[e] = T(carry + (before + sums[e]));
      out.write(j, count_at(j), pack);
      carry += total;
    }
  }

 private:
  __device__ int count_at(Index j) const {
    return static_cast<int>(max(Index{0}, min(last_ - j, Index{kPack})));
  }

  template <class Function, std::size_t... kLine>
  __device__ static auto apply(Function function, const Pack<T>* packs, int e,
                               std::index_sequence<kLine...>) {
    return function(Real(packs[kLine].at[e])...);
  }

  // Every thread of the team gets the same bits.
  template <class State>
  __device__ State across_team(State state) const {
    __shared__ __align__(8) char memory[kBlockThreads / 32 * sizeof(State)];
    state = across_lanes(state, min(team_, 32));
    if (team_ <= 32) return state;
    State* of_warp = reinterpret_cast<State*>(memory) + (threadIdx.x - lane_) / 32;
    __syncthreads();
    if (lane_ % 32 == 0) of_warp[lane_ / 32] = state;
    __syncthreads();
    state = of_warp[0];
#pragma unroll 1
    for (int warp = 1; warp < team_ / 32; ++warp) state.merge(of_warp[warp]);
    return state;
  }

  int team_, lane_, parts_, part_, reductions_to_replay_;
  bool is_active_;
  Index row_, first_, last_;
  char* states_;
};

template <class T, class Program>
__global__ void __launch_bounds__(kBlockThreads)
    row_kernel(Program program, Split split, Index parts, int launch_number, void* workspace) {
  const int shift = __ffs(split.team) - 1;
  for (Index first = Index{blockIdx.x} * (kBlockThreads >> shift); first < split.rows * parts;
       first += Index{gridDim.x} * (kBlockThreads >> shift)) {
    const Index team = first + (threadIdx.x >> shift);
    const Index row = parts > 1 ? team / parts : team;
    Row<T> share(split, row, team - row * parts, launch_number, workspace);
    program(share);
  }
}

enum class Result { per_row, per_element };

template <class T, class Program>
void run_rows(const Program& program, const Split& split, int reductions, Result result, void* workspace,
              void* stream) {
  const int launches = split.parts > 1 ? reductions + 1 : 1;
  for (int number = 0; number < launches; ++number) {
    const Index parts = number == launches - 1 && result == Result::per_row ? 1 : split.parts;
    launch(row_kernel<T, Program>, thread_for_each(split.rows * parts * split.team), stream, program, split,
           parts, number, workspace);
  }
}

template <class T>
Split split_of(const View& x, Walk walk = Walk::again) {
  return {x.shape[0], x.shape[1], Pack<T>::kSize, walk};
}

struct Itself {
  template <class R>
  __device__ R operator()(R value) const {
    return value;
  }
};

}  // namespace ulpfuzz::api
