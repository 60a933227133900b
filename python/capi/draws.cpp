// Fills a random draw of a user's maker of inputs from the recipe of an operand.
#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "core/fill.hpp"
#include "python/capi/questions.hpp"

namespace ulpfuzz {
namespace {

const QuestionRegistration kFillQuestion("fill", [](const Json& request) {
  const Case test_case = stored_case_from_json(request.at("case"));
  const std::string name = text_from(request.at("operand"));
  // The name keys the values, so that two draws for one operand differ.
  const Operand draw{.name = name + " " + request.at("draw").dump(),
                     .dtype = parse_dtype(text_from(request.at("dtype"))),
                     .recipe = test_case.operand(name).recipe};
  Axes shape;
  for (const Json& extent : request.at("shape")) shape.push_back(extent);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the caller is in this process
  auto* data = reinterpret_cast<std::byte*>(request.at("address").get<std::uintptr_t>());
  fill_from_recipe(plan_fill(draw, test_case.seed, lay_out(shape, {})), data);
  return Json::object();
});

}  // namespace
}  // namespace ulpfuzz
