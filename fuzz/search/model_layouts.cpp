#include "fuzz/search/model_layouts.hpp"

#include "fuzz/search/fields.hpp"
#include "fuzz/search/masks.hpp"
#include "fuzz/search/values.hpp"

namespace ulpfuzz {
namespace {

constexpr double kAnyOrderShare = 0.08;
constexpr double kOneOrderShare = 0.1;
constexpr double kTokensFirstShare = 0.35;  // of attention
constexpr double kAlikeShare = 0.25;
constexpr double kSharedBroadcastShare = 0.2;
constexpr double kPackedShare = 0.1;
constexpr double kBroadcastMaskShare = 0.55;

int rank_of(const OperandSpec& spec) { return static_cast<int>(spec.axes.size()); }

class LayoutChanger {
 public:
  LayoutChanger(const Harness& harness, Case& test_case) : harness_(harness), case_(test_case) {}

  template <class Change>
  void one(int operand, Change change) {
    Layout layout = case_.operands[operand].layout;
    change(layout);
    if (harness_.target().takes(layout)) case_.operands[operand].layout = layout;
  }

  // A mask is built apart from the tensors that it applies to, and keeps its own layout.
  template <class Change>
  void all_of_rank(int rank, Change change) {
    for (int operand = 0; operand < harness_.op().operand_count(); ++operand) {
      const OperandSpec& spec = harness_.op().schema().operands[operand];
      if (rank_of(spec) == rank && spec.content != Content::mask)
        one(operand, [&](Layout& layout) { change(operand, layout); });
    }
  }

 private:
  const Harness& harness_;
  Case& case_;
};

// The operand is one of `slices` that lie side by side in each row of a buffer, as a fused projection leaves
// them. With four axes a row is a token, and holds all its heads.
void make_slice(const Axes& shape, Index slices, Layout& layout) {
  layout = {.order = layout.order};
  const Axes strides = lay_out(shape, layout).strides;
  const bool has_heads = layout.order == tokens_first();
  if (!has_heads && layout.order != Order::row) return;
  (has_heads ? layout.plane_pad : layout.pad) = (slices - 1) * strides[shape.rank() - 2];
}

}  // namespace

Order draw_any_order(int rank, Random& random) {
  Axes axes;
  for (int axis = 0; axis < rank; ++axis) {
    axes.push_back(axis);
    std::swap(axes[axis], axes[random.small_between(0, axis)]);
  }
  return order_of(axes);
}

void give_one_order(const Harness& harness, int rank, Order order, Case& test_case) {
  LayoutChanger(harness, test_case).all_of_rank(rank, [&](int /*operand*/, Layout& layout) {
    layout.order = order;
  });
}

void share_layout(const Op& op, int operand, Case& test_case) {
  const std::vector<OperandSpec>& specs = op.schema().operands;
  for (std::size_t other = 0; other < specs.size(); ++other) {
    if (specs[other].axes == specs[operand].axes && specs[other].access == specs[operand].access)
      test_case.operands[other].layout = test_case.operands[operand].layout;
  }
}

void draw_model_layouts(const Harness& harness, Random& random, Case& test_case) {
  const Op& op = harness.op();
  const std::vector<OperandSpec>& specs = op.schema().operands;
  const int rank = rank_of(std::ranges::max(specs, {}, rank_of));
  if (rank < 2) return;
  LayoutChanger change(harness, test_case);
  const auto any_operand = [&] { return random.small_between(0, op.operand_count() - 1); };

  if (has_masked_scores(op) && rank == 4 && random.chance(kTokensFirstShare)) {
    give_one_order(harness, rank, tokens_first(), test_case);
  } else if (random.chance(kOneOrderShare)) {
    const Order order = random.chance(0.5) ? draw_order(rank, random) : draw_any_order(rank, random);
    give_one_order(harness, rank, order, test_case);
  } else if (random.chance(kAnyOrderShare)) {
    const int operand = any_operand();
    change.one(operand,
               [&](Layout& layout) { layout.order = draw_any_order(rank_of(specs[operand]), random); });
  }
  if (random.chance(kPackedShare)) {
    const Index slices = random.between(2, 3);
    change.all_of_rank(rank, [&](int operand, Layout& layout) {
      if (specs[operand].access == Access::input)
        make_slice(op.geometry(test_case, operand).shape, slices, layout);
    });
  }
  if (random.chance(kAlikeShare)) share_layout(op, any_operand(), test_case);
  if (const int operand = any_operand(); specs[operand].access == Access::input &&
                                         rank_of(specs[operand]) > 2 &&
                                         random.chance(kSharedBroadcastShare)) {
    // Along the batch or the heads, which `expand` repeats.
    const int axis = random.small_between(0, rank_of(specs[operand]) - 3);
    change.one(operand, [&](Layout& layout) { layout.broadcast = 1U << axis; });
    share_layout(op, operand, test_case);
  }
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (const int axes = rank_of(specs[operand]);
        specs[operand].content == Content::mask && axes > 2 && random.chance(kBroadcastMaskShare))
      change.one(operand, [&](Layout& layout) { layout.broadcast = draw_mask_broadcast(axes, random); });
  }
}

}  // namespace ulpfuzz
