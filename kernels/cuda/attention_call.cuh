#pragma once

#include "kernels/common/attention_rules_call.hpp"
#include "kernels/common/scalar_math_call.hpp"
#include "kernels/cuda/launch_call.cuh"

namespace ulpfuzz::api {

// Each warp of a block owns one query, or one key, and the block walks over tiles of 32 of the other kind in
// shared memory. A lane works out the score for one row of the tile, and sums every 32nd feature.
constexpr int kOwners = 16;
constexpr int kTileRows = 32;
constexpr int kLargestHead = 256;
constexpr int kLaneFeatures = kLargestHead / 32;

// The one place that knows the operands' dtype, so that the kernels are compiled once.
enum class Storage { f32, f16, bf16 };

template <class T>
constexpr Storage kStorageOf = std::is_same_v<T, float>    ? Storage::f32
                               : std::is_same_v<T, __half> ? Storage::f16
                                                           : Storage::bf16;

struct Attention {
  Attention(Storage type, View q, View k, View v, View attn_mask, int kind_of_mask, KeyWindow seen,
            ScoreScale<float> factors)
      : storage(type),
        query(q),
        key(k),
        value(v),
        mask(attn_mask),
        mask_kind(kind_of_mask),
        window(seen),
        scaling(factors),
        group(k.shape[1] > 0 ? q.shape[1] / k.shape[1] : 1),
        features(static_cast<int>(q.shape[3] > v.shape[3] ? q.shape[3] : v.shape[3])) {}

  // An odd row length puts the lanes' rows in different banks.
  __host__ __device__ int pitch() const { return features | 1; }
  __host__ __device__ Index blocks(const View& owned) const {
    return owned.shape[0] * owned.shape[1] * blocks_for(owned.shape[2], kOwners);
  }

  // Tiles are summed in spans of about the root of their number, which keeps the chains of additions short.
  __host__ __device__ static Index span_of(Index rows) {
    Index tiles = 1;
    while (tiles * tiles * kTileRows < rows) tiles *= 2;
    return tiles * kTileRows;
  }

  Storage storage;
  View query, key, value, mask;
  int mask_kind;
  KeyWindow window;
  ScoreScale<float> scaling;
  Index group;   // the query heads that share a head of the keys
  int features;  // of the wider of a key and a value; the other is padded with zeros
};

// One lane's features of a weighted sum of rows.
struct Features {
  __device__ void scale_and_add(float factor, const Features& other, float other_factor = 1) {
#pragma unroll
    for (int i = 0; i < kLaneFeatures; ++i) at[i] = at[i] * factor + other.at[i] * other_factor;
  }
  float at[kLaneFeatures] = {};
};

// A block's place in the problem, and its shared memory: two tiles, and two rows for each warp.
struct AttentionBlock {
  __device__ AttentionBlock(const Attention& problem, Index block, const View& owned, float* shared)
      : a(problem),
        lane(static_cast<int>(threadIdx.x) % 32),
        warp(static_cast<int>(threadIdx.x) / 32),
        batch(block / blocks_for(owned.shape[2], kOwners) / owned.shape[1]),
        head(block / blocks_for(owned.shape[2], kOwners) % owned.shape[1] *
             (a.query.shape[1] / owned.shape[1])),
        key_head(head / a.group),
        first(block % blocks_for(owned.shape[2], kOwners) * kOwners),
        own(first + warp),
        tiles{shared, shared + kTileRows * a.pitch()},
        rows{shared + (2 * kTileRows + warp) * a.pitch(),
             shared + (2 * kTileRows + kOwners + warp) * a.pitch()} {}

  template <class T>
  __device__ T& at(const View& tensor, Index i, Index j) const {
    return tensor.at<T>(batch, tensor.shape[1] == a.query.shape[1] ? head : key_head, i, j);
  }

  // Among the queries of all heads and batches.
  __device__ Index number_of(Index query) const {
    return (batch * a.query.shape[1] + head) * a.query.shape[2] + query;
  }

  __device__ float get(const View& tensor, Index i, Index j) const {
    if (a.storage == Storage::f32) return at<float>(tensor, i, j);
    if (a.storage == Storage::f16) return float(at<__half>(tensor, i, j));
    return float(at<__nv_bfloat16>(tensor, i, j));
  }

  __device__ void store(const View& tensor, const Features& sums, float factor) const {
#pragma unroll
    for (int i = 0; i < kLaneFeatures; ++i) {
      const int d = lane + 32 * i;
      const float result = sums.at[i] * factor;
      if (own >= tensor.shape[2] || d >= tensor.shape[3]) return;
      if (a.storage == Storage::f32) at<float>(tensor, own, d) = result;
      if (a.storage == Storage::f16) at<__half>(tensor, own, d) = __half(result);
      if (a.storage == Storage::bf16) at<__nv_bfloat16>(tensor, own, d) = __nv_bfloat16(result);
    }
  }

  // By one warp. Rows and features beyond the end are zeros.
  __device__ void stage_row(float* to, const View& tensor, Index i) const {
#pragma unroll 1
    for (int d = lane; d < a.features; d += 32)
      to[d] = i < tensor.shape[2] && d < tensor.shape[3] ? get(tensor, i, d) : 0;
  }

  __device__ void stage_tiles(const View& one, const View& other, Index from) const {
    __syncthreads();
#pragma unroll 1
    for (int i = warp; i < kTileRows; i += kOwners) {
      stage_row(tiles[0] + i * a.pitch(), one, from + i);
      stage_row(tiles[1] + i * a.pitch(), other, from + i);
    }
    __syncthreads();
  }

  // Of the warp's row and the lane's row of the tile, in blocks of 16 features.
  __device__ float dot(int which) const {
    const float* other = tiles[which] + lane * a.pitch();
    float total = 0;
#pragma unroll 1
    for (int from = 0; from < a.features; from += 16) {
      float sum = 0;
#pragma unroll
      for (int d = from; d < from + 16; ++d) {
        if (d < a.features) sum = fmaf(rows[which][d], other[d], sum);
      }
      total += sum;
    }
    return total;
  }

  __device__ bool is_inside(Index i, Index j) const { return i < a.query.shape[2] && j < a.key.shape[2]; }

  __device__ float score(Index i, Index j) const {
    if (!is_inside(i, j) || !a.window.seen_by(i).has(j)) return -INFINITY;
    float added = 0;
    if (a.mask.data != nullptr && a.mask_kind == kMaskOfBools) {
      if (at<std::uint8_t>(a.mask, i, j) == 0) return -INFINITY;
    } else if (a.mask.data != nullptr) {
      added = a.mask_kind == kMaskOfFloats ? at<float>(a.mask, i, j) : get(a.mask, i, j);
    }
    const float product = dot(0);
    return a.scaling.cap == 0 ? fmaf(a.scaling.scale, product, added) : a.scaling.score(product) + added;
  }

  // From the gradient of the lane's score to that of its scaled product.
  __device__ float through_cap(float gradient) const {
    return a.scaling.cap == 0 || gradient == 0 ? gradient : gradient * a.scaling.slope(dot(0));
  }

  // The sum of a tile's rows, each times its lane's weight.
  __device__ Features mix(int which, float weight) const {
    Features sums;
#pragma unroll 4
    for (int row = 0; row < kTileRows; ++row) {
      const float factor = __shfl_sync(~0U, weight, row);
#pragma unroll
      for (int i = 0; i < kLaneFeatures; ++i) {
        const int d = lane + 32 * i;
        if (d < a.features) sums.at[i] = fmaf(factor, tiles[which][row * a.pitch() + d], sums.at[i]);
      }
    }
    return sums;
  }

  // The keys that any of the block's queries can see.
  __device__ Index keys_seen() const {
    return a.window.is_lower_triangle() ? min(a.key.shape[2], first + kOwners) : a.key.shape[2];
  }

  const Attention& a;
  int lane, warp;
  Index batch, head, key_head, first, own;  // a block that owns keys begins at its group's first `head`
  float* tiles[2];
  float* rows[2];
};

template <class Combine>
__device__ float across_warp(float value, Combine combine) {
  for (int step = 16; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(~0U, value, step));
  return value;
}
__device__ inline float warp_sum(float value) {
  return across_warp(value, [](float one, float other) { return one + other; });
}

// The softmax of some of a query's scores, not yet divided by its sum, and what it has weighed.
struct RunningSoftmax {
  __device__ float weight(float score) const { return expf(score - (largest == -INFINITY ? 0 : largest)); }

  // A query with every key masked attends to none.
  __device__ float inverse_sum() const { return sum == 0 ? 0 : 1 / sum; }

  __device__ void merge(const RunningSoftmax& other) {
    const float old_largest = largest;
    largest = larger(largest, other.largest);
    const float mine = weight(old_largest);
    const float theirs = weight(other.largest);
    sum = sum * mine + other.sum * theirs;
    weighed.scale_and_add(mine, other.weighed, theirs);
  }

  float largest = -INFINITY, sum = 0;
  Features weighed;
};

// weigh(the lane's weight, its key) gives a tile's Features.
template <class Weigh>
__device__ RunningSoftmax softmax_over_keys(const AttentionBlock& block, Weigh weigh) {
  const Index span = Attention::span_of(block.a.key.shape[2]);
  RunningSoftmax all;
  for (Index from = 0; from < block.keys_seen(); from += span) {
    RunningSoftmax of_span;
    for (Index j = from; j < min(from + span, block.keys_seen()); j += kTileRows) {
      block.stage_tiles(block.a.key, block.a.value, j);
      const float score = block.score(block.own, j + block.lane);
      RunningSoftmax of_tile{across_warp(score, [](float one, float other) { return larger(one, other); })};
      of_tile.sum = warp_sum(of_tile.weight(score));
      of_tile.weighed = weigh(of_tile.weight(score), j + block.lane);
      of_span.merge(of_tile);
    }
    all.merge(of_span);
  }
  return all;
}

static __global__ void __launch_bounds__(kOwners * 32) attend(Attention a, View out, View logsumexp) {
  extern __shared__ float shared[];
  for (Index number = blockIdx.x; number < a.blocks(a.query); number += gridDim.x) {
    const AttentionBlock block(a, number, a.query, shared);
    __syncwarp();
    block.stage_row(block.rows[0], a.query, block.own);
    const auto all =
        softmax_over_keys(block, [&](float weight, Index /*j*/) { return block.mix(1, weight); });
    block.store(out, all.weighed, all.inverse_sum());
    if (logsumexp.data != nullptr && block.lane == 0 && block.own < a.query.shape[2])
      logsumexp.at<float>(block.batch, block.head, block.own) = all.largest + logf(all.sum);
  }
}

// What the keys' gradients need to know of a query.
struct QuerySummary {
  __device__ float probability(float score) const {
    return RunningSoftmax{largest}.weight(score) * inverse_sum;
  }

  float largest, inverse_sum;
  float mean;  // of grad_out . value, weighted by the probabilities
};

static __global__ void __launch_bounds__(kOwners * 32)
    query_gradients(Attention a, View grad_out, View grad_query, QuerySummary* summaries) {
  extern __shared__ float shared[];
  const Index queries = a.query.shape[2];
  const Index span = Attention::span_of(a.key.shape[2]);
  for (Index number = blockIdx.x; number < a.blocks(a.query); number += gridDim.x) {
    const AttentionBlock block(a, number, a.query, shared);
    __syncwarp();
    block.stage_row(block.rows[0], a.query, block.own);
    block.stage_row(block.rows[1], grad_out, block.own);
    const auto all = softmax_over_keys(block, [&](float weight, Index j) {
      return Features{{warp_sum(block.is_inside(block.own, j) ? weight * block.dot(1) : 0)}};
    });
    const QuerySummary summary{all.largest, all.inverse_sum(), all.weighed.at[0] * all.inverse_sum()};
    if (block.lane == 0 && block.own < queries) summaries[block.number_of(block.own)] = summary;
    Features total;
    for (Index from = 0; from < block.keys_seen(); from += span) {
      Features of_span;
      for (Index tile = from; tile < min(from + span, block.keys_seen()); tile += kTileRows) {
        block.stage_tiles(a.key, a.value, tile);
        const Index j = tile + block.lane;
        const float slope =
            block.through_cap(summary.probability(block.score(block.own, j)) * (block.dot(1) - summary.mean));
        of_span.scale_and_add(1, block.mix(0, block.is_inside(block.own, j) ? slope : 0));
      }
      total.scale_and_add(1, of_span);
    }
    block.store(grad_query, total, a.scaling.scale);
  }
}

static __global__ void __launch_bounds__(kOwners * 32)
    key_gradients(Attention a, View grad_out, View grad_key, View grad_value, const QuerySummary* summaries) {
  extern __shared__ float shared[];
  const Index queries = a.query.shape[2];
  const Index span = Attention::span_of(queries);
  for (Index number = blockIdx.x; number < a.blocks(a.key); number += gridDim.x) {
    AttentionBlock block(a, number, a.key, shared);
    __syncwarp();
    block.stage_row(block.rows[0], a.key, block.own);
    block.stage_row(block.rows[1], a.value, block.own);
    Features totals[2];
    for (; block.head < (block.key_head + 1) * a.group; ++block.head) {
      for (Index from = a.window.is_lower_triangle() ? block.first : 0; from < queries; from += span) {
        Features of_span[2];
        for (Index tile = from; tile < min(from + span, queries); tile += kTileRows) {
          block.stage_tiles(a.query, grad_out, tile);
          const Index i = tile + block.lane;
          float probability = 0;
          float slope = 0;
          if (block.is_inside(i, block.own)) {
            const QuerySummary summary = summaries[block.number_of(i)];
            probability = summary.probability(block.score(i, block.own));
            slope = block.through_cap(probability * (block.dot(1) - summary.mean));
          }
          of_span[0].scale_and_add(1, block.mix(0, slope));
          of_span[1].scale_and_add(1, block.mix(1, probability));
        }
        totals[0].scale_and_add(1, of_span[0]);
        totals[1].scale_and_add(1, of_span[1]);
      }
    }
    block.head = block.key_head * a.group;
    block.store(grad_key, totals[0], a.scaling.scale);
    block.store(grad_value, totals[1], 1);
  }
}

template <class Kernel, class... Arguments>
void launch_attention(Kernel kernel, const View& owned, void* stream, const Attention& a,
                      Arguments... arguments) {
  constexpr int kBytesPerFeature = 2 * (kTileRows + kOwners) * sizeof(float);
  const int bytes = a.pitch() * kBytesPerFeature;
  // Always the same limit, as other threads may be about to launch this kernel.
  if (bytes > 48 * 1024 && cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                (kLargestHead + 1) * kBytesPerFeature) != cudaSuccess) {
    const cudaError_t status = cudaGetLastError();
    if (status == cudaErrorInvalidValue)
      throw Unsupported("this GPU has too little shared memory for such heads");
    check_cuda(status);
  }
  launch(kernel, {a.blocks(owned), kOwners * 32, static_cast<std::size_t>(bytes)}, stream, a, arguments...);
}

template <class T>
void cuda_attention(View query, View key, View value, View mask, View out, View logsumexp, View cu_seqlens_q,
                    View cu_seqlens_k, int mask_kind, bool is_causal, double scale, Index window_left,
                    Index window_right, bool bottom_right, double soft_cap, void* stream) {
  const KeyWindow window(query, key, cu_seqlens_q, cu_seqlens_k, is_causal, window_left, window_right,
                         bottom_right);
  const Attention a(kStorageOf<T>, query, key, value, mask, mask_kind, window, {query, scale, soft_cap});
  launch_attention(attend, query, stream, a, out, logsumexp);
}

template <class T>
void cuda_attention_backward(View grad_out, View query, View key, View value, View mask, View grad_query,
                             View grad_key, View grad_value, View cu_seqlens_q, View cu_seqlens_k,
                             int mask_kind, bool is_causal, double scale, Index window_left,
                             Index window_right, bool bottom_right, double soft_cap, void* workspace,
                             void* stream) {
  const KeyWindow window(query, key, cu_seqlens_q, cu_seqlens_k, is_causal, window_left, window_right,
                         bottom_right);
  const Attention a(kStorageOf<T>, query, key, value, mask, mask_kind, window, {query, scale, soft_cap});
  auto* summaries = static_cast<QuerySummary*>(workspace);
  launch_attention(query_gradients, query, stream, a, grad_out, grad_query, summaries);
  launch_attention(key_gradients, key, stream, a, grad_out, grad_key, grad_value, summaries);
}

}  // namespace ulpfuzz::api
