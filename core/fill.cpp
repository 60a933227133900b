#include "core/fill.hpp"

#include "core/parallel.hpp"
#include "core/random.hpp"

namespace ulpfuzz {
namespace {

static_assert(FillPlan::kMostAxes == kMaxRank);
constexpr Index kElementsPerPiece = Index{1} << 16;

template <class Constant>
void fill_piece(Constant dtype, const FillPlan plan, std::byte* data, Index first, Index count) {
  const FillPlan::Axis inner = plan.axes[plan.rank - 1];
  Index line = first / inner.extent;
  Index start = first % inner.extent;
  for (; count > 0; ++line, start = 0) {
    const FillPlan::Place origin = plan.locate(line, plan.rank - 1);
    const Index end = std::min(inner.extent, start + count);
    for (Index i = start; i < end; ++i) {
      const FillPlan::Place place = FillPlan::advance(origin, inner, i);
      store_bits(dtype, data, place.offset, element_bits(plan.recipe, dtype, plan.key, place.site));
    }
    count -= end - start;
  }
}

}  // namespace

FillPlan plan_fill(const Operand& operand, std::uint64_t seed, const Geometry& geometry, const Axes& origin) {
  FillPlan plan{operand.recipe, operand.dtype, hash_text(operand.name, mix(seed)), 0, 0, {}};
  const int rank = geometry.shape.rank();
  const int pair_axis = operand.recipe.axis + (operand.recipe.axis < 0 ? rank : 0);
  for (const Index entry : geometry.storage_order()) {
    const auto axis = static_cast<int>(entry);
    if ((geometry.shape[axis] == 1 && origin[axis] == 0) || geometry.strides[axis] == 0) continue;
    const std::uint64_t weight = axis_weight(rank - 1 - axis);
    plan.axes[plan.rank++] = {geometry.shape[axis],           geometry.strides[axis], weight,
                              axis == pair_axis ? weight : 0, origin[axis],           axis == pair_axis - 1};
  }
  if (plan.rank == 0) plan.axes[plan.rank++] = {1, 1, 0, 0, 0, false};
  plan.count = element_count(geometry.stored().shape);
  return plan;
}

void fill_from_recipe(const FillPlan& plan, std::byte* data) {
  parallel_for(plan.count, kElementsPerPiece, [&](Index first, Index count) {
    with_constant(plan.dtype, [&](auto dtype) {
      with_wide_vectors<Vectors::avx2>([&] { fill_piece(dtype, plan, data, first, count); });
    });
  });
}

}  // namespace ulpfuzz
