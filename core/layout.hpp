// How a tensor lies in memory, in terms that stay valid when its shape changes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/tensor.hpp"

namespace ulpfuzz {

// The three that have names suit any rank. `order_of` makes the others, each for one rank.
enum class Order : std::uint64_t {
  row,            // the last axis is the fastest
  col,            // the last two axes are swapped
  channels_last,  // axis 1 is the fastest
};

constexpr bool has_name(Order order) { return order <= Order::channels_last; }

// From the axes, the slowest first, as PyTorch's `dim_order` gives them. Throws InputError unless each is
// there once.
Order order_of(const Axes& slowest_first);

// Heads within tokens, as [batch, tokens, heads, width].transpose(1, 2) leaves them.
Order tokens_first();

// One with no name is spelled by its axes, as in "0213".
std::string name_of(Order order);
Order parse_order(std::string_view text);

// All sizes are in elements. In a case that has axes of its own, `broadcast` is of the op's axes, and the
// other fields are of the case's.
struct Layout {
  Order order = Order::row;
  Index step = 1;          // the stride of the fastest axis
  Index pad = 0;           // added to the stride of the second fastest (the leading dimension)
  Index gap = 0;           // added to the stride of the slowest of three or more
  Index offset = 0;        // from a 256-byte boundary to the first element
  unsigned broadcast = 0;  // bit i: axis i has stride 0
  Index plane_pad = 0;     // added to the stride of the third fastest of four or more
  Axes strides = {};  // if given, these hold in place of the order and the spacing, but suit only one shape

  bool has_strides() const { return strides.rank() > 0; }
  bool is_padded() const { return pad + plane_pad + gap != 0 || has_strides(); }
  bool broadcasts(int axis) const { return ((broadcast >> axis) & 1U) != 0; }
  bool operator==(const Layout&) const = default;
};

// Throws InputError if the strides would not fit in 64 bits, or if they or the order are for another rank.
Geometry lay_out(const Axes& shape, const Layout& layout);

std::string describe(const Layout& layout);  // "col, pad 3, offset 1"

}  // namespace ulpfuzz
