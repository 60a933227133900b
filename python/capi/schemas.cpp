// Tells Python about ops and dtypes, so that it has no list of its own.
#include <nlohmann/json.hpp>

#include "check/user_ops/description.hpp"
#include "core/names.hpp"
#include "python/capi/questions.hpp"
#include "reference/op/op.hpp"
#include "worker/python/python_op.hpp"

namespace ulpfuzz {
namespace {

Json schema_json(const OpSchema& schema) {
  Json json{{"name", schema.name},
            {"dims", names_in(schema.dims)},
            {"attributes", Json::array()},
            {"operands", Json::array()}};
  for (const AttributeSpec& spec : schema.attributes) {
    json["attributes"].push_back({{"name", spec.name},
                                  {"default", spec.default_value},
                                  {"samples", spec.samples},
                                  {"words", spec.words},
                                  {"opt_in", spec.opt_in}});
  }
  for (const OperandSpec& spec : schema.operands) {
    json["operands"].push_back({{"name", spec.name},
                                {"is_read", is_read(spec.access)},
                                {"is_written", is_written(spec.access)},
                                {"axes", spec.axes},
                                {"optional", spec.optional},
                                {"opt_in", spec.opt_in},
                                {"is_mask", spec.content == Content::mask}});
  }
  return json;
}

const QuestionRegistration kOpQuestion("op", [](const Json& request) {
  return schema_json(find_op(text_from(request.at("name"))).schema());
});

const QuestionRegistration kOwnOpQuestion("own_op", [](const Json& request) {
  const auto never_called = [](const void*, const ulpfuzz_call*, ulpfuzz_message*) -> std::int32_t {
    return ULPFUZZ_FAILED;
  };
  return schema_json(
      read_description(PythonOp(request.at("definition"), never_called, never_called).abi()).schema);
});

const QuestionRegistration kOpsQuestion("ops", [](const Json& /*request*/) {
  Json json{{"names", Json::array()}};
  for (const auto& op : all_ops()) json["names"].push_back(op->schema().name);
  return json;
});

const QuestionRegistration kDtypeQuestion("dtype", [](const Json& request) {
  const std::string typed = folded(text_from(request.at("name")));
  const DType dtype = typed == name_of(DType::tf32) ? DType::tf32 : parse_dtype(typed);
  return Json{{"name", name_of(dtype)}, {"code", static_cast<int>(dtype)}};
});

}  // namespace
}  // namespace ulpfuzz
