// Judges one tensor of a user's own process, against the truth and the typical errors that Python has
// measured.
#include <nlohmann/json.hpp>

#include "check/outcome.hpp"
#include "core/case_json.hpp"
#include "python/capi/float_mode.hpp"
#include "python/capi/questions.hpp"
#include "reference/estimate/measured_reference.hpp"
#include "reference/judge/judge.hpp"

namespace ulpfuzz {
namespace {

OpSchema schema_of_one_output(const Axes& shape) {
  OpSchema schema{.operands = {{"out", Access::output}}};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int axes_after = shape.rank() - 1 - axis;
    const std::string name = "axis " + std::to_string(axis);
    const std::string noun = shape.rank() == 1 ? "element"
                             : axes_after == 0 ? "column"
                             : axes_after == 1 ? "row"
                                               : name + " position";
    schema.dims.push_back({name, noun, shape[axis]});
    schema.operands.front().axes.push_back(name);
  }
  return schema;
}

class OneOutput final : public Op {
 public:
  OneOutput(const Axes& shape, MeasuredOutput measured)
      : Op(schema_of_one_output(shape)), measured_{std::move(measured)} {}

  bool splits_along(const Case& /*test_case*/, std::size_t /*dim*/) const override { return false; }
  BudgetSource budget_source() const override { return BudgetSource::estimated; }
  Reference reference(const Case& /*test_case*/, const Tensors& /*inputs*/,
                      const Contract& contract) const override {
    return measured_reference([this](const Tensors& /*outputs*/) { return measured_; }, contract);
  }

 private:
  std::vector<MeasuredOutput> measured_;
};

template <class Element>
Element* at_address(const Json& address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the caller is in this process
  return reinterpret_cast<Element*>(address.get<std::uintptr_t>());
}

template <class Element>
std::vector<Element> elements_at(const Json& address, Index count) {
  if (address.is_null()) return {};
  const Element* first = at_address<const Element>(address);
  return {first, first + count};
}

Json judge_measured_result(const Json& request) {
  const DefaultFloatMode float_mode;
  Axes shape;
  for (const Json& extent : request.at("shape")) shape.push_back(extent);
  const Index count = element_count(shape);
  const OneOutput op(shape, {elements_at<double>(request.at("truth"), count),
                             elements_at<double>(request.at("typical"), count),
                             elements_at<std::uint8_t>(request.at("is_excused"), count),
                             real_from(request.at("scale")), real_from(request.at("always_gross"))});
  Case test_case = op.default_case();
  const DType dtype = test_case.operands.front().dtype = parse_dtype(text_from(request.at("dtype")));
  const Tensors tensors{{dtype, lay_out(shape, {}), at_address<std::byte>(request.at("got"))}};
  Json violations = Json::array();
  for (const Violation& violation : judge(op, test_case, {}, tensors, tensors, Effort::search).violations)
    violations.push_back(to_json(violation));
  return {{"violations", violations}};
}

const QuestionRegistration kJudgeMeasuredQuestion("judge_measured", judge_measured_result);

}  // namespace
}  // namespace ulpfuzz
