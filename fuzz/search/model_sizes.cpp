#include "fuzz/search/model_sizes.hpp"

#include <map>
#include <span>

#include "check/limits/limits.hpp"

namespace ulpfuzz {
namespace {

// Each list has its commonest sizes first.

// Of Llama, GPT-2 and its padded form, Qwen, BERT, Gemma, Mistral, T5, DeepSeek, Phi, Whisper, CLIP and
// others; and ImageNet's classes.
constexpr Index kVocabularies[] = {
    32000,  50257,  128256, 151936, 30522, 256000, 50304,  152064, 32768,  131072, 262144, 1000,
    32128,  129280, 102400, 32064,  50272, 50265,  100352, 200064, 201088, 202048, 250880, 250002,
    256128, 262208, 49152,  49408,  51865, 51866,  50432,  50280,  51200,  65024,  64000,  65536,
    100277, 151552, 151643, 163840, 92544, 28996,  32001,  32016,  21128,  21843,  119547, 250112};

// Hidden sizes, and those of feed-forward layers and of fused projections.
constexpr Index kWidths[] = {4096,  768,   1024,  8192,  11008, 14336, 2048,  5120,  3072,  512,   1280,
                             1536,  2560,  3584,  7168,  12288, 28672, 13824, 18944, 6144,  16384, 896,
                             1152,  1600,  2304,  2880,  384,   640,   4608,  5632,  6656,  8960,  9216,
                             10240, 18432, 22016, 24576, 29568, 53248, 4544,  4864,  5376,  3840,  1408,
                             1792,  3200,  6400,  8640,  17920, 20480, 21504, 25600, 27648, 36864, 57344};

constexpr Index kHeadSizes[] = {64,  128, 96, 80, 256, 32,  192, 160, 112, 40,
                                512, 320, 72, 48, 88,  104, 120, 224, 576};

// Of contexts, of CLIP's text, of vision transformers' patches and of Whisper's audio.
constexpr Index kLengths[] = {512, 2048, 1024, 4096, 128, 256,  8192,  197,   77,    1500,  257,
                              577, 384,  196,  448,  729, 1025, 16384, 32768, 65536, 131072};

// Of samples in a batch, of heads and of experts.
constexpr Index kCounts[] = {8, 32, 16, 12, 4, 64, 40, 128, 24, 28, 20, 96, 48, 6, 14, 25, 56, 71};

// Channels and sides of images, in ResNet, MobileNet, ConvNeXt, Inception, YOLO and Stable Diffusion.
constexpr Index kImageSizes[] = {3,   64,  224,  56, 256, 7,   14,  28,  112,  320,  32,
                                 768, 640, 1280, 96, 192, 144, 299, 960, 1536, 1920, 2560};

constexpr Index kTokensOfABatch = 8192;
constexpr Index kLargestModelSize = Index{1} << 18;
constexpr std::size_t kRankOfImages = 4;

bool is_axis_of(const OperandSpec& operand, const DimSpec& dim) {
  return std::ranges::count(operand.axes, dim.name) > 0;
}

std::vector<std::span<const Index>> lists_for(const OpSchema& op, const DimSpec& dim) {
  // The op knows this dim's sizes: a filter's width, or the number or the size of heads.
  if (!dim.favourites.empty()) {
    if (!is_axis_of(op.operands.front(), dim)) return {dim.favourites};
    if (is_head_size(op, dim)) return {kHeadSizes, dim.favourites};
    return {kCounts};
  }
  if (dim.default_value == 1) return {kCounts};
  const bool is_in_matrix = std::ranges::any_of(op.operands, [&](const OperandSpec& operand) {
    return operand.axes.size() < kRankOfImages && is_axis_of(operand, dim);
  });
  // A vocabulary is indexed, or it is the last axis of logits or of a projection.
  const bool may_be_vocabulary = std::ranges::any_of(op.operands, [&](const OperandSpec& operand) {
    return operand.label_dim == dim.name ||
           (operand.axes.size() < kRankOfImages && operand.axes.back() == dim.name);
  });
  const bool has_images = op.operands.front().axes.size() >= kRankOfImages;
  const bool is_row = dim.role == DimRole::row;
  std::vector<std::span<const Index>> lists{kLengths};
  if (is_row || has_images || dim.usual_largest > 0) lists.emplace_back(kCounts);
  if (has_images) lists.emplace_back(kImageSizes);
  if (!is_row) lists.emplace_back(kHeadSizes);
  if (!is_row && is_in_matrix) lists.emplace_back(kWidths);
  if (!is_row && may_be_vocabulary) lists.emplace_back(kVocabularies);
  return lists;
}

}  // namespace

bool is_head_size(const OpSchema& op, const DimSpec& dim) {
  return !dim.favourites.empty() && op.operands.front().axes.back() == dim.name;
}

Index draw_head_size(Random& random) {
  // Those of language models, where kernels change their tiles, come more often.
  return random.chance(0.6) ? random.pick<Index>({80, 96, 192, 256, 320, 512}) : random.pick(kHeadSizes);
}

std::vector<Index> model_sizes(const Harness& harness, std::size_t dim) {
  const DimSpec& spec = harness.op().schema().dims[dim];
  const AllowedSizes& allowed = harness.limits().sizes(dim);
  std::vector<std::span<const Index>> lists = lists_for(harness.op().schema(), spec);
  const bool is_capped = spec.usual_largest > 0 && spec.favourites.empty();
  const Index largest = is_capped ? std::min(spec.usual_largest, kLargestModelSize) : kLargestModelSize;
  const std::array ends{allowed.largest(), is_capped ? spec.usual_largest : 0};
  lists.insert(lists.begin(), {ends, allowed.choices()});

  // The lists are interleaved, so that any prefix of the result has the commonest sizes of each.
  std::multimap<double, Index> by_place;
  for (const std::span<const Index> list : lists) {
    for (std::size_t i = 0; i < list.size(); ++i)
      by_place.emplace(static_cast<double>(i) / static_cast<double>(list.size()), list[i]);
  }
  std::vector<Index> sizes;
  for (const auto& [place, size] : by_place) {
    if (size > 0 && size <= largest && allowed.allows(size) && std::ranges::count(sizes, size) == 0)
      sizes.push_back(size);
  }
  return sizes;
}

std::vector<Index> model_shape(const OpSchema& op) {
  if (op.operands.front().axes.size() >= kRankOfImages) return {};
  std::vector<Index> extents;
  for (const DimSpec& dim : op.dims) {
    const bool is_fixed = dim.default_value == 1 || dim.usual_largest > 0;
    extents.push_back(is_fixed ? dim.default_value : dim.role == DimRole::row ? kTokensOfABatch : kWidths[0]);
  }
  return extents;
}

}  // namespace ulpfuzz
