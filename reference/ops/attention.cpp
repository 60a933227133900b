// torch.nn.functional.scaled_dot_product_attention without dropout, with what flash-attention adds to it,
// and its gradients.
#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"
#include "reference/op/workloads.hpp"
#include "reference/ops/attention_host.hpp"
#include "reference/ops/packed_sequences.hpp"

namespace ulpfuzz::ops {
namespace {

OperandSpec per_query(std::string name, Access access) {
  return {std::move(name), access, {"batch", "heads", "queries", "head_dim"}};
}
OperandSpec per_key(std::string name, Access access) {
  return {std::move(name), access, {"batch", "heads", "keys", "head_dim"}};
}

OperandSpec offsets_along(std::string name, std::string dim) {
  return {.name = std::move(name),
          .access = Access::input,
          .axes = {"offsets"},
          .optional = true,
          .content = Content::labels,
          .label_dim = std::move(dim),
          .opt_in = true,
          .holds_offsets = true};
}

AttributeSpec feature(std::string name, double unused, std::vector<double> samples) {
  return {.name = std::move(name), .default_value = unused, .samples = std::move(samples), .opt_in = true};
}

constexpr Index kMostFeatureSize = Index{1} << 40;

// These two hold for an invalid case too.
Index group_of(const Case& test_case) {
  return static_cast<Index>(std::clamp<double>(test_case.attribute("heads_per_kv"), 1, kMostFeatureSize));
}
Index value_width_of(const Case& test_case) {
  const double own = std::min<double>(test_case.attribute("value_head_dim"), kMostFeatureSize);
  return own >= 1 ? static_cast<Index>(own) : test_case.dim("head_dim");
}

// The pairs of a query and a key that one sequence's window leaves.
double pairs_seen(const Case& test_case, double queries, double keys) {
  const double shift = test_case.attribute("bottom_right") != 0 ? keys - queries : 0;
  // Those with key - query <= diagonal.
  const auto up_to = [&](double diagonal) {
    const auto triangle = [](double side) { return side > 0 ? side * (side + 1) / 2 : 0; };
    diagonal = std::min(diagonal, keys);
    return triangle(queries + diagonal) - triangle(diagonal) - triangle(queries + diagonal - keys);
  };
  const double left = test_case.attribute("window_left");
  const double right = test_case.attribute("is_causal") != 0 ? 0 : test_case.attribute("window_right");
  return (right >= 0 ? up_to(shift + right) : queries * keys) - (left >= 0 ? up_to(shift - left - 1) : 0);
}

class AttentionOp final : public FormulaOp<Attention>, public Workloads {
 public:
  explicit AttentionOp(bool backward)
      : FormulaOp(schema_of(backward), {.fast = backward ? 45.0 : 15.0, .precise = kPreciseTermCost}),
        backward_(backward) {}

  double work(const Case& test_case) const override {
    const auto width = static_cast<double>(std::max<Index>(test_case.dim("head_dim"), 1));
    const auto keys = static_cast<double>(std::max<Index>(test_case.dim("keys"), 1));
    const auto queries = static_cast<double>(std::max<Index>(test_case.dim("queries"), 1));
    const double widths =
        (1 + static_cast<double>(std::max<Index>(value_width_of(test_case), 1)) / width) / 2;
    const double products = widths * (backward_ && group_of(test_case) > 1 ? 1.4 : 1);
    const double per_pair = test_case.attribute("soft_cap") > 0 ? 30 : 20;
    return FormulaOp::work(test_case) *
           (products * (1 + 8 / keys + (backward_ ? 4 / queries : 0)) + per_pair / width);
  }

  double least_screen_bytes(const Case& test_case) const override {
    return (backward_ ? 400.0 : 160.0) * static_cast<double>(test_case.dim("queries")) *
           static_cast<double>(test_case.dim("keys")) * static_cast<double>(group_of(test_case));
  }

  Index axis_extent(const Case& test_case, int operand, int axis) const override {
    const std::string& name = schema().operands[operand].name;
    const bool is_value = name.ends_with("value");
    if (axis == 1 && (is_value || name.ends_with("key"))) return test_case.dim("heads") / group_of(test_case);
    if (axis == 3 && (is_value || name.ends_with("out"))) return value_width_of(test_case);
    return FormulaOp::axis_extent(test_case, operand, axis);
  }

  DType usual_dtype(DType main, int operand) const override {
    const bool is_statistic = schema().operands[operand].name == "logsumexp";
    return is_statistic && main != DType::f64 ? DType::f32 : FormulaOp::usual_dtype(main, operand);
  }

  // Each output element has a number, and in the backward pass a sum too while its head is worked on.
  double reference_bytes(const Case& test_case) const override {
    const auto size = [&](const char* dim) { return static_cast<double>(test_case.dim(dim)); };
    const double heads = size("batch") * size("heads");
    const auto group = static_cast<double>(group_of(test_case));
    const double width = std::max(size("head_dim"), static_cast<double>(value_width_of(test_case)) + 1);
    const double per_head = (size("queries") + (backward_ ? 2 * size("keys") : 0)) * width;
    const double sums = backward_ ? per_head * (group > 1 ? group + 1 : 1) : 0;
    const double busy = std::min<double>(backward_ ? heads / group : heads * size("queries"), core_count());
    const bool wide = test_case.operands.front().dtype == DType::f64;
    const double number = wide ? sizeof(Bounded<long double>) : sizeof(Bounded<double>);
    const double sum = wide ? sizeof(BoundedMath<long double>::Sum) : sizeof(BoundedMath<double>::Sum);
    return heads * per_head * number + busy * (5 * size("keys") * number + sums * sum);
  }

  std::vector<NamedShape> named_shapes() const override {
    const auto shape = [](const char* name, Index batch, Index heads, Index queries, Index keys,
                          Index width) {
      return NamedShape{
          name,
          {{"batch", batch}, {"heads", heads}, {"queries", queries}, {"keys", keys}, {"head_dim", width}}};
    };
    NamedShape grouped = shape("grouped", 1, 8, 512, 512, 128);
    grouped.attributes = {{"heads_per_kv", 4}};
    return {shape("small", 1, 2, 32, 32, 32),
            shape("square", 1, 4, 128, 128, 64),
            shape("transformer", 1, 12, 512, 512, 64),
            shape("tall", 8, 8, kTallRows / 64, 4, 4),
            grouped,
            shape("decode", 2, 8, 1, 4096, 128)};
  }

  // One product with the keys and one with the values, or three and two for the gradients.
  std::optional<double> multiply_adds(const Case& test_case) const override {
    const auto size = [&](const char* dim) { return static_cast<double>(test_case.dim(dim)); };
    const auto offsets = [&](const char* name, const std::vector<double>& otherwise) {
      return test_case.operand(name).omitted ? otherwise : test_case.operand(name).literal;
    };
    const std::vector<double> queries = offsets("cu_seqlens_q", {0, size("queries")});
    const std::vector<double> keys =
        offsets("cu_seqlens_k", is_packed(test_case) ? queries : std::vector{0.0, size("keys")});
    double pairs = 0;
    for (std::size_t i = 1; i < queries.size(); ++i)
      pairs += pairs_seen(test_case, queries[i] - queries[i - 1], keys[i] - keys[i - 1]);
    const auto value_width = static_cast<double>(value_width_of(test_case));
    return size("batch") * size("heads") * pairs *
           (backward_ ? 3 * size("head_dim") + 2 * value_width : size("head_dim") + value_width);
  }

 private:
  static OpSchema schema_of(bool backward) {
    const std::string name = "scaled_dot_product_attention";
    // A window's size is near a tile's, whether or not it counts the query's own key. Most cases are too
    // short for the larger ones to hide a key.
    const std::vector<double> windows{0,  1,  2,  4,  7,  8,  15, 15, 16,  16,  16,  17,
                                      17, 31, 31, 32, 32, 33, 63, 64, 127, 128, 255, 1024};
    OpSchema schema{name,
                    "out = softmax(scale * query @ key' + attn_mask) @ value, for each head",
                    {{"batch", "batch", 1, DimRole::row},
                     {"heads", "head", 2, DimRole::other, 16, {1, 2, 4}},
                     {.name = "queries", .noun = "query position", .default_value = 32, .share_of_ones = 0.1},
                     {"keys", "key position", 32, DimRole::reduction},
                     {"head_dim", "feature", 32, DimRole::other, 512, {16, 32, 64, 64, 128}}},
                    {{"is_causal", 0, {1}},
                     {"scale", 0, {1, 0.125, 0.3}},
                     feature("heads_per_kv", 1, {2, 2, 2, 4, 4, 8, 3, 7}),
                     feature("value_head_dim", 0, {128, 128, 128, 64, 64, 32, 16, 8, 256, 512, 96, 40, 5, 1}),
                     feature("window_left", -1, windows),
                     feature("window_right", -1, windows),
                     feature("bottom_right", 0, {1}),
                     feature("soft_cap", 0, {50, 50, 30, 30, 5, 1})},
                    {per_query("query", Access::input),
                     per_key("key", Access::input),
                     per_key("value", Access::input),
                     {.name = "attn_mask",
                      .access = Access::input,
                      .axes = {"batch", "heads", "queries", "keys"},
                      .optional = true,
                      .content = Content::mask}}};
    std::vector<OperandSpec>& operands = schema.operands;
    if (backward) {
      schema.name += "_backward";
      schema.summary = "the gradients of " + name;
      operands.insert(operands.begin(), per_query("grad_out", Access::input));
      operands.insert(operands.end(),
                      {per_query("grad_query", Access::output), per_key("grad_key", Access::output),
                       per_key("grad_value", Access::output)});
    } else {
      operands.push_back(per_query("out", Access::output));
      operands.push_back({.name = "logsumexp",
                          .access = Access::output,
                          .axes = {"batch", "heads", "queries"},
                          .optional = true,
                          .opt_in = true});
    }
    operands.insert(operands.end(),
                    {offsets_along("cu_seqlens_q", "queries"), offsets_along("cu_seqlens_k", "keys")});
    schema.derived_dims = {{"offsets", "offset", 1}};
    return schema;
  }

  Index derived_extent(const Case& test_case, std::string_view /*offsets*/) const override {
    return std::ssize(test_case.operand("cu_seqlens_q").literal);
  }

  bool splits_along(const Case& test_case, std::size_t dim) const override {
    return schema().dims[dim].name == "heads" || FormulaOp::splits_along(test_case, dim);
  }

  double precise_terms(const Case& test_case) const override {
    const double per_query =
        static_cast<double>(test_case.dim("keys")) *
        (static_cast<double>(2 * test_case.dim("head_dim") + value_width_of(test_case)) +
         (test_case.attribute("soft_cap") > 0 ? 4 : 2) * kPreciseExpCost / kPreciseTermCost);
    const double queries =
        static_cast<double>(test_case.dim("queries")) * static_cast<double>(group_of(test_case));
    return backward_ ? 2 * per_query * queries : per_query;
  }

  void validate_rules(const Case& test_case) const override {
    if (test_case.dim("keys") == 0 || test_case.dim("head_dim") == 0)
      throw InputError("keys and head_dim must be at least 1");
    require_whole(test_case, "is_causal", 0, 1);
    require_range(test_case, "scale", 0, 1e6);
    require_whole(test_case, "heads_per_kv", 1, kMostFeatureSize);
    if (test_case.dim("heads") % group_of(test_case) != 0) throw InputError("heads_per_kv must divide heads");
    require_whole(test_case, "value_head_dim", 0, kMostFeatureSize);
    require_whole(test_case, "window_left", -1, kMostFeatureSize);
    require_whole(test_case, "window_right", -1, kMostFeatureSize);
    require_whole(test_case, "bottom_right", 0, 1);
    require_range(test_case, "soft_cap", 0, 1e6);
    validate_packing(test_case);
  }

  void repair_rules(Case& test_case) const override {
    Index& heads = test_case.dim("heads");
    heads = ceil_div(heads, group_of(test_case)) * group_of(test_case);
    repair_packing(test_case);
  }

  void complete_rules(Case& test_case) const override { complete_packing(test_case); }

  bool backward_;
};

const OpRegistration kAttention(std::make_unique<AttentionOp>(false));
const OpRegistration kAttentionBackward(std::make_unique<AttentionOp>(true));

}  // namespace
}  // namespace ulpfuzz::ops
