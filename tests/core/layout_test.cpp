#include "core/layout.hpp"

#include <gtest/gtest.h>

#include <set>

#include "core/error.hpp"
#include "core/random.hpp"

namespace ulpfuzz {
namespace {

TEST(Layout, GivesTheStridesThatItNames) {
  const Axes shape{2, 3, 4};
  EXPECT_EQ(lay_out(shape, {}).strides, (Axes{12, 4, 1}));
  EXPECT_EQ(lay_out(shape, {.order = Order::col}).strides, (Axes{12, 1, 3}));
  EXPECT_EQ(lay_out(shape, {.pad = 1, .gap = 2}).strides, (Axes{17, 5, 1}));
  EXPECT_EQ(lay_out(shape, {.step = 2}).strides, (Axes{24, 8, 2}));
  EXPECT_EQ(lay_out(shape, {.broadcast = 0b010}).strides, (Axes{4, 0, 1}));
  EXPECT_EQ(lay_out({2, 3, 4, 5}, {.order = Order::channels_last}).strides, (Axes{60, 1, 15, 3}));
}

TEST(Layout, TakesAnyOrderOfTheAxes) {
  // The query of a packed [2, 5, 3, 4, 8] buffer of queries, keys and values.
  EXPECT_EQ(lay_out({2, 4, 5, 8}, {.order = parse_order("bshd"), .plane_pad = 64}).strides,
            (Axes{480, 8, 96, 1}));
  std::array<Index, 4> axes{0, 1, 2, 3};
  std::set<std::string> names;
  do {
    const Axes slowest_first{axes[0], axes[1], axes[2], axes[3]};
    const Order order = order_of(slowest_first);
    EXPECT_EQ(lay_out({2, 3, 4, 5}, {.order = order}).storage_order(), slowest_first);
    EXPECT_EQ(parse_order(name_of(order)), order);
    names.insert(name_of(order));
  } while (std::ranges::next_permutation(axes).found);
  EXPECT_EQ(names.size(), 24);
  EXPECT_EQ(parse_order("0231"), Order::channels_last);
  EXPECT_THROW(parse_order("0113"), InputError);
  EXPECT_THROW(parse_order("12"), InputError);
  EXPECT_THROW(lay_out({2, 3, 4}, {.order = tokens_first()}), InputError);
}

TEST(Layout, RefusesStridesThatWouldOverflow) {
  EXPECT_THROW(lay_out({1LL << 40, 1LL << 40}, {}), InputError);
}

std::vector<Index> offsets_by_runs(const Geometry& geometry, Index first, Index count) {
  std::vector<Index> offsets;
  for_each_run(geometry, first, count, [&](Index offset, Index stride, Index length) {
    for (Index i = 0; i < length; ++i) offsets.push_back(offset + i * stride);
  });
  return offsets;
}

TEST(Layout, RunsVisitTheSameOffsetsAsCoordinates) {
  Random random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    Axes shape;
    for (Index rank = random.between(1, 4); rank > 0; --rank) shape.push_back(random.between(1, 4));
    const Layout layout{random.pick({Order::row, Order::col, Order::channels_last}),
                        random.between(1, 2),
                        random.between(0, 1),
                        random.between(0, 1),
                        0,
                        random.chance(0.3) ? 1U << random.between(0, shape.rank() - 1) : 0};
    const Geometry geometry = lay_out(shape, layout);
    std::vector<Index> expected;
    for (Index at = 0; at < element_count(shape); ++at)
      expected.push_back(geometry.offset_of(coordinates_at(shape, at)));

    const Index first = random.between(0, element_count(shape) - 1);
    ASSERT_EQ(offsets_by_runs(geometry, first, element_count(shape) - first),
              std::vector(expected.begin() + first, expected.end()));

    const std::set<Index> distinct(expected.begin(), expected.end());
    const Geometry stored = geometry.stored();
    ASSERT_EQ(offsets_by_runs(stored, 0, element_count(stored.shape)),
              std::vector(distinct.begin(), distinct.end()));
    ASSERT_EQ(geometry.span(), *distinct.rbegin() + 1);
    ASSERT_TRUE(layout.broadcast != 0 || distinct.size() == expected.size());
  }
}

}  // namespace
}  // namespace ulpfuzz
