// Two-dimensional convolution (a cross-correlation, as in PyTorch) and its two gradients.
#include <fmt/core.h>

#include "core/error.hpp"
#include "reference/op/op.hpp"
#include "reference/op/workloads.hpp"
#include "reference/ops/conv2d_reference.hpp"

namespace ulpfuzz {
namespace {

// Placeholder values that the search draws. `repair_rules` turns them into the shapes that models usually
// have.
constexpr Index kSquareAndPadded = 0;  // for s
constexpr double kDepthwise = 0;       // for groups

OpSchema schema_of(Pass pass) {
  const auto summed_in = [&](Pass summing) { return pass == summing ? DimRole::reduction : DimRole::other; };
  const DimRole image = summed_in(Pass::filter);
  OpSchema schema{.dims = {{"n", "sample", 2, pass == Pass::filter ? DimRole::reduction : DimRole::row},
                           {"c", "input channel", 8, summed_in(Pass::forward)},
                           {"h", "row", 16, image},
                           {"w", "column", 16, image},
                           {"k", "output channel", 8, summed_in(Pass::data)},
                           {"r", "filter row", 3, DimRole::other, 11, {1, 1, 3, 3, 3, 3, 3, 5, 7}},
                           {"s", "filter column", 3, DimRole::other, 11, {kSquareAndPadded}}},
                  .attributes = {{"stride_h", 1, {2, 2, 2, 3, 4}},
                                 {"stride_w", 1, {2, 2, 2, 3, 4}},
                                 {"pad_h", 0, {1, 1, 2, 3, 5}},
                                 {"pad_w", 0, {1, 1, 2, 3, 5}},
                                 {"dilation_h", 1, {1, 2, 2, 3}},
                                 {"dilation_w", 1, {1, 2, 2, 3}},
                                 {"groups", 1, {kDepthwise, kDepthwise, kDepthwise, 2, 2, 3, 4, 32}}},
                  .derived_dims = {{"group_c", "input channel", 8, summed_in(Pass::forward)},
                                   {"out_h", "row", 14, image},
                                   {"out_w", "column", 14, image}}};
  const std::vector<std::string> x{"n", "c", "h", "w"};
  const std::vector<std::string> weight{"k", "group_c", "r", "s"};
  const std::vector<std::string> out{"n", "k", "out_h", "out_w"};
  if (pass == Pass::forward) {
    schema.name = "conv2d";
    schema.summary = "2-D convolution, with stride, padding, dilation and groups";
    schema.operands = {
        {"x", Access::input, x}, {"weight", Access::input, weight}, {"out", Access::output, out}};
  } else if (pass == Pass::data) {
    schema.name = "conv2d_backward_data";
    schema.summary = "the gradient of conv2d's input";
    schema.operands = {
        {"grad_out", Access::input, out}, {"weight", Access::input, weight}, {"grad_x", Access::output, x}};
  } else {
    schema.name = "conv2d_backward_filter";
    schema.summary = "the gradient of conv2d's weight";
    schema.operands = {
        {"grad_out", Access::input, out}, {"x", Access::input, x}, {"grad_weight", Access::output, weight}};
  }
  return schema;
}

class Convolution final : public Op, public Workloads {
 public:
  explicit Convolution(Pass pass) : Op(schema_of(pass)), pass_(pass) {}

  Index terms(const Case& test_case) const override {
    return static_cast<Index>(std::min(sizes(test_case).terms, 0x1p56));
  }

  // Copying a patch or a kernel out costs several multiply-adds, shared by all that it is multiplied with.
  double work(const Case& test_case) const override {
    constexpr double kCopy = 8;
    constexpr double kPerPlace = 80;
    constexpr double kPerBlock = 1500;
    constexpr double kJudgedAtOnce = 1 << 15;
    const Sizes size = sizes(test_case);
    const double places = std::max(size.places, 1.0);
    const double channels = std::clamp(kJudgedAtOnce / places, 1.0, std::max(size.group_channels, 1.0));
    const double per_element =
        size.terms * (1 + kCopy / channels + kCopy / places) + (kPerPlace + kPerBlock / places) / channels;
    return size.images * size.places * per_element;
  }

  Reference reference(const Case& test_case, const Tensors& inputs, const Contract& contract) const override {
    return convolution_reference(pass_, test_case, inputs, contract);
  }

  std::optional<ScreenProgram> screen(const Case& test_case, const Tensors& inputs,
                                      const Contract& contract) const override {
    return convolution_screen(pass_, test_case, inputs, contract);
  }

  // A vision transformer's is a projection of its 14 x 14 patches.
  std::vector<NamedShape> named_shapes() const override {
    const auto shape = [](const char* name, Index n, Index c, Index side, Index k, Index taps) {
      const double pad = static_cast<double>(taps - 1) / 2;
      return NamedShape{name,
                        {{"n", n}, {"c", c}, {"h", side}, {"w", side}, {"k", k}, {"r", taps}, {"s", taps}},
                        {{"pad_h", pad}, {"pad_w", pad}}};
    };
    return {shape("small", 2, 8, 16, 8, 3),           shape("square", 4, 32, 32, 32, 3),
            shape("resnet", 16, 64, 56, 64, 3),       shape("deep", 16, 512, 7, 512, 3),
            shape("transformer", 8, 768, 14, 768, 1), shape("tall", kTallRows, 2, 1, 2, 1)};
  }

  std::optional<double> multiply_adds(const Case& test_case) const override {
    const auto of = [&](const char* dim) { return static_cast<double>(extent(test_case, dim)); };
    return of("n") * of("k") * of("out_h") * of("out_w") * of("group_c") * of("r") * of("s");
  }

 private:
  struct Sizes {
    double images;  // samples times channels
    double group_channels;
    double places;
    double terms;
  };

  Sizes sizes(const Case& test_case) const {
    const auto of = [&](const char* dim) { return static_cast<double>(extent(test_case, dim)); };
    const double group_k = of("k") / static_cast<double>(groups_of(test_case));
    const double filter = of("r") * of("s");
    const double out = of("out_h") * of("out_w");
    if (pass_ == Pass::forward) return {of("n") * of("k"), group_k, out, of("group_c") * filter};
    if (pass_ == Pass::data) return {of("n") * of("c"), of("group_c"), of("h") * of("w"), group_k * filter};
    return {of("k"), group_k, of("group_c") * filter, of("n") * out};
  }

  Index derived_extent(const Case& test_case, std::string_view dim) const override {
    if (dim == "group_c") return test_case.dim("c") / groups_of(test_case);
    return (dim == "out_h" ? filter_axis(test_case, "h", "r") : filter_axis(test_case, "w", "s")).outputs();
  }

  void validate_rules(const Case& test_case) const override {
    for (const auto& [size, taps] : {std::pair<std::string, const char*>{"h", "r"}, {"w", "s"}}) {
      require_whole(test_case, "stride_" + size, 1, kLargestWindowAttribute);
      require_whole(test_case, "pad_" + size, 0, kLargestWindowAttribute);
      require_whole(test_case, "dilation_" + size, 1, kLargestWindowAttribute);
      const WindowAxis window = filter_axis(test_case, size, taps);
      if (window.size < 1 || window.taps < 1)
        throw InputError(fmt::format("{} and {} must be at least 1", size, taps));
      if (window.outputs() == 0) {
        throw InputError(
            fmt::format("the filter does not fit: with this {}, padding and dilation, {} is at most {}", size,
                        taps, window.most_taps()));
      }
    }
    require_whole(test_case, "groups", 1, kMostGroups);
    if (test_case.dim("c") % groups_of(test_case) != 0 || test_case.dim("k") % groups_of(test_case) != 0)
      throw InputError("groups must divide both c and k");
  }

  void repair_rules(Case& test_case) const override {
    if (test_case.dim("s") == kSquareAndPadded) {
      test_case.dim("s") = test_case.dim("r");
      if (test_case.attribute("pad_h") == 0) {
        const Index half = test_case.dim("r") / 2;
        test_case.attribute("pad_h") = static_cast<double>(half) * test_case.attribute("dilation_h");
      }
      for (const std::string name : {"stride_", "pad_", "dilation_"})
        test_case.attribute(name + "w") = test_case.attribute(name + "h");
    }
    for (const auto& [size, taps] : {std::pair{"h", "r"}, {"w", "s"}}) {
      test_case.dim(size) = std::max<Index>(test_case.dim(size), 1);
      test_case.dim(taps) =
          std::clamp<Index>(test_case.dim(taps), 1, filter_axis(test_case, size, taps).most_taps());
    }
    Index& c = test_case.dim("c");
    Index& k = test_case.dim("k");
    const bool depthwise = test_case.attribute("groups") == kDepthwise;
    const Index groups = std::max<Index>(depthwise ? c : std::min(groups_of(test_case), c), 1);
    test_case.attribute("groups") = static_cast<double>(groups);
    c -= c % groups;
    if (k > 0) k = depthwise ? groups : std::max(groups, k - k % groups);
  }

  Pass pass_;
};

const OpRegistration kForward(std::make_unique<Convolution>(Pass::forward));
const OpRegistration kData(std::make_unique<Convolution>(Pass::data));
const OpRegistration kFilter(std::make_unique<Convolution>(Pass::filter));

}  // namespace
}  // namespace ulpfuzz
