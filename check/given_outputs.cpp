#include "check/given_outputs.hpp"

#include <fmt/core.h>

#include <deque>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "check/file_operands.hpp"
#include "core/arrays/user_array.hpp"

namespace ulpfuzz {
namespace {

constexpr std::string_view kStandInFamily = "elsewhere.";

Target make_stand_in(const Op& op) {
  Target target{.name = stand_in_name(op), .op = op.schema().name, .dtypes = {"f32"}};
  target.abi.prepare = [](const void*, const ulpfuzz_call*, ulpfuzz_prepared*,
                          ulpfuzz_message*) -> std::int32_t { return ULPFUZZ_OK; };
  target.abi.run = [](void*, const ulpfuzz_call*, ulpfuzz_message* why) -> std::int32_t {
    std::string_view("it has no kernel; `check --output` judges what was computed elsewhere")
        .copy(why->text, sizeof why->text - 1);
    return ULPFUZZ_UNSUPPORTED;
  };
  return target;
}

// A cast would round or saturate a wrong code into a right one, or make nonsense of a right one.
void require_codes_to_fit(const UserArray& array, const Axes& shape, const Operand& operand) {
  const DType dtype = operand.dtype;
  if (array.element().holds_codes_of(dtype) || (!is_integer(dtype) && size_of(dtype) > 1)) return;
  if (!is_integer(dtype) && array.element().family != ElementType::Family::floating) {
    throw InputError(
        fmt::format("its file holds {}, and the case has {}; say which is meant with --dtype {}=DTYPE",
                    array.element().name(), name_of(dtype), operand.name));
  }
  std::vector<double> values(static_cast<std::size_t>(element_count(shape)));
  array.read(Axes::zeros(shape.rank()),
             {DType::f64, lay_out(shape, {}), reinterpret_cast<std::byte*>(values.data())});
  for (const double value : values) {
    const double cast = round_to(dtype, value);
    if (cast != value && !(std::isnan(cast) && std::isnan(value)))
      throw InputError(fmt::format("its file holds {}, and {} cannot", value, name_of(dtype)));
  }
}

}  // namespace

std::string stand_in_name(const Op& op) { return std::string(kStandInFamily) + op.schema().name; }

const Target* find_stand_in(std::string_view name) {
  if (!name.starts_with(kStandInFamily)) return nullptr;
  static std::mutex mutex;
  static std::map<const Op*, Target> targets;
  const Op& op = find_op(name.substr(kStandInFamily.size()));
  const std::scoped_lock lock(mutex);
  return &targets.try_emplace(&op, make_stand_in(op)).first->second;
}

void pin_outputs(const Case& test_case, GivenOutputs& outputs) {
  const Op& op = harness_for(test_case.target).op();
  for (auto& [name, file] : outputs) {
    const int operand = test_case.operand_number(name);
    within("output " + name, [&, &file = file] {
      if (!is_written(op.access(test_case, operand)))
        throw InputError("this operand is not written in this case");
      const UserArray array = open_and_settle(file, name);
      const Axes shape = op.geometry(test_case, operand).shape;
      if (shape_as_operand(op, operand, array) != shape) {
        throw InputError(fmt::format("{} has shape {}, but these inputs give {}. {}", describe(file),
                                     describe_coordinates(array.shape()), describe_coordinates(shape),
                                     kTransposeAdvice));
      }
      if (op.schema().operands[operand].takes_any_dtype)
        require_codes_to_fit(array, shape, test_case.operands[operand]);
      file.hash = array.hash();
    });
  }
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const std::string& name = test_case.operands[operand].name;
    if (is_written(op.access(test_case, operand)) &&
        std::ranges::count(outputs, name, &Setting<FileValues>::name) == 0)
      throw InputError(fmt::format("{0} also writes {1}; add --output {1}=FILE", test_case.op, name));
  }
}

Outcome check_given_outputs(Checker& checker, const Harness& harness, const Case& test_case,
                            const GivenOutputs& outputs) {
  if (harness.pipeline() != nullptr) return {Status::unsupported, "a pipeline is many calls"};
  if (const auto reason =
          find_stand_in(test_case.target) == nullptr ? harness.refusal(test_case) : std::nullopt)
    return {Status::unsupported, *reason};
  const Placements placements = harness.placements(test_case);
  std::deque<Memory> storage;
  const std::unique_ptr<Queue> host = device(DeviceKind::cpu).make_queue();
  const auto allocate = [&](DType dtype, const Geometry& geometry) {
    storage.push_back(host->allocate(geometry.span() * size_of(dtype) + 1));
    return TensorView{dtype, geometry, storage.back().get()};
  };
  FinishedCall call{Tensors(placements.size())};
  for (std::size_t index = 0; index < placements.size(); ++index) {
    if (placements[index].access != Access::absent)
      call.inputs[index] = allocate(placements[index].dtype, placements[index].geometry);
    if (is_read(placements[index].access))
      fill_operand(test_case.operands[index], test_case.seed, call.inputs[index]);
  }
  call.outputs = call.inputs;
  for (const auto& [name, file] : outputs) {
    const int index = test_case.operand_number(name);
    const TensorView& output = call.outputs[index] =
        allocate(placements[index].dtype, lay_out(placements[index].geometry.shape, {}));
    const UserArray array(file, name);
    array.require_unchanged();
    array.read(Axes::zeros(output.shape().rank()), output);
  }
  return checker.check_finished(harness, test_case, std::move(call), Effort::thorough);
}

Json to_json(const GivenOutputs& outputs) {
  Json json = Json::object();
  for (const auto& [name, file] : outputs)
    json[name] = {{"file", file.path}, {"array", file.array}, {"hash", file.hash}};
  return json;
}

GivenOutputs given_outputs_from_json(const Json& json) {
  GivenOutputs outputs;
  for (const auto& [name, file] : json.items())
    outputs.push_back({name, {file.at("file"), file.at("array"), file.at("hash")}});
  return outputs;
}

}  // namespace ulpfuzz
