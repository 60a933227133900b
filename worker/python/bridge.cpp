#include "worker/python/bridge.hpp"

#include <fmt/core.h>

#include <atomic>
#include <list>
#include <nlohmann/json.hpp>

#include "check/user_ops/module_op.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/sources.hpp"
#include "kernels/runtime/status.hpp"
#include "kernels/runtime/target_call.hpp"
#include "kernels/runtime/watchdog.hpp"
#include "worker/python/problem_op.hpp"
#include "worker/python/python_op.hpp"
#include "worker/worker_process.hpp"

namespace ulpfuzz {
namespace {

// An import may build an extension.
constexpr double kSecondsToImport = 600;

// Beside those of plugin.h, `run` has these statuses. _native.py mirrors them.
constexpr std::int32_t kPythonEnvironmentFailure = 4;  // a package or the GPU is missing
constexpr std::int32_t kPythonOverrun = 5;

std::optional<ulpfuzz_python_host> python_host;
std::atomic<bool> results_are_unread = false;

// An error from Python also arrives as an `answer`.
struct PythonReply {
  Json answer;
};
ULPFUZZ_MESSAGE(PythonReply, answer)

// The worker echoes this at once, which tells an import that crashes from a Python that cannot start.
struct PythonRequest {
  using Reply = PythonReply;
  Json question;
};
ULPFUZZ_MESSAGE(PythonRequest, question)

Json answer_from_python(const Json& request) {
  return Json::parse(python_host.value().ask(compact_text(request).c_str()));
}

Json answer_from_worker(const Json& request) {
  WorkerProcess worker({}, WorkerKind::python);
  bool has_started = false;
  const auto reply = worker.ask(PythonRequest{request}, kSecondsToImport,
                                [&](const Message& /*echo*/) { has_started = true; });
  if (reply) {
    if (!reply->answer.contains("error")) WorkerProcess::pass_on(std::move(worker));
    return reply->answer;
  }
  const std::string file = request.value("file", "");
  if (!worker.death())
    throw InputError(fmt::format("importing {} does not end within {} s", file, kSecondsToImport));
  if (has_started && !file.empty())
    throw InputError(fmt::format("{} crashes on import: {}", file, worker.death()->cause));
  throw EnvironmentError(fmt::format("{} cannot run a worker: {}; ULPFUZZ_PYTHON names another Python",
                                     python_worker_command().front(), worker.death()->cause));
}

// A target's `self`, and its plan.
struct PythonFunction {
  Index number;
};

Index number_of(const void* self) { return static_cast<const PythonFunction*>(self)->number; }

std::int32_t python_supports(const void* self, const ulpfuzz_call* call, ulpfuzz_message* why) {
  return python_host.value().supports(number_of(self), call, why);
}

std::int32_t python_prepare(const void* self, const ulpfuzz_call* call, ulpfuzz_prepared* prepared,
                            ulpfuzz_message* why) {
  prepared->plan = const_cast<void*>(self);
  return python_host.value().prepare(number_of(self), call, prepared->contract, why);
}

std::int32_t python_run(void* plan, const ulpfuzz_call* call, ulpfuzz_message* why) {
  const std::int32_t status =
      python_host.value().run(number_of(plan), call, &Watchdog::on_this_thread(),
                              results_are_unread ? -1 : std::to_integer<int>(output_poison()), why);
  if (status == kPythonEnvironmentFailure) throw EnvironmentError(text_of(*why));
  if (status == kPythonOverrun) throw OwnArrayOverrun(text_of(*why));
  return status;
}

template <int kIsBudget>
std::int32_t python_evaluate(const void* self, const ulpfuzz_call* call, ulpfuzz_message* why) {
  return python_host.value().evaluate(static_cast<const PythonOp*>(self)->number(), call, kIsBudget, why);
}

TargetLimits limits_from_python(const Json& json) {
  TargetLimits limits{
      .fixed_attributes = json.at("fixed_attributes"),
      .needed_operands = json.at("needed_operands"),
      .unused_operands = json.at("unused_operands"),
      .in_place = json.at("in_place"),
      .axes = {json.at("ranks"), json.at("any_place"), json.at("several"), json.at("dim_option")},
      .broadcasts_updated = json.at("broadcasts_updated")};
  for (const Json& limit : json.at("limits")) {
    limits.dims.push_back({limit.at("dim"), limit.at("low"), limit.at("high"), limit.at("multiple_of"),
                           limit.at("power_of_two"), limit.at("one_of"), limit.at("equal_to")});
  }
  return limits;
}

std::vector<Target> targets_from_python(const Json& request) {
  // Targets point into these for as long as the process lasts.
  static std::list<PythonFunction> functions;
  static std::list<std::string> libraries;
  static std::list<PythonOp> ops;

  const Json description = ask_python(request);
  std::vector<Target> targets;
  for (const Json& json : description.at("targets")) {
    const bool on_gpu = json.at("device") == "cuda";
    Target& target = targets.emplace_back(
        Target{.name = json.at("name"),
               .op = json.at("op"),
               .summary = json.at("summary"),
               .device = on_gpu ? DeviceKind::gpu : DeviceKind::cpu,
               .dtypes = json.at("dtypes"),
               .abi = {.layouts = json.at("layouts"),
                       .self = &functions.emplace_back(PythonFunction{json.at("number")}),
                       .supports = python_host && json.at("has_supports") ? python_supports : nullptr,
                       .prepare = python_prepare,
                       .run = python_run,
                       // A framework's switches, such as the choice of a back end, are the whole process's.
                       .flags = ULPFUZZ_ONE_AT_A_TIME},
               .module = {.libraries = libraries.emplace_back(json.at("libraries")).c_str()},
               .limits = limits_from_python(json),
               .worker_kind = WorkerKind::python});
    if (const Json& op = json.at("own_op"); op.contains("signatures")) {
      adopt_op(target, make_problem_op(op, json.at("number"), target.device));
    } else if (!op.is_null()) {
      target.module.ops = ops.emplace_back(op, python_evaluate<0>, python_evaluate<1>).as_list();
    }
    for (const auto& [name, choices] : json.at("options").items())
      target.options.push_back({name, choices, 0, std::ssize(choices) - 1, 0});
    for (const Json& sign : json.at("algorithm_signs"))
      target.algorithm_signs.push_back({sign.at("in_name"), sign.at("algorithm")});
  }
  return targets;
}

const SourceKindRegistration kPythonFiles({".py"}, [](const TargetSource& source) {
  Json request{{"type", "describe"}, {"file", source.file}, {"reference", ""}, {"any_shape", false}};
  for (const std::string& flag : source.flags) {
    if (flag.starts_with(kReferenceFlag)) request["reference"] = flag.substr(kReferenceFlag.size());
    if (flag == kAnyShapeFlag) request["any_shape"] = true;
  }
  return targets_from_python(request);
});

const FamilyRegistration kTorchFamily(
    "torch",
    [](ModuleStatus& module) {
      try {
        module.targets = targets_from_python({{"type", "describe"}, {"family", module.family}});
      } catch (const EnvironmentError& error) {
        module.problem = error.what();
      }
    },
    FamilyRegistration::kOnlyIfNamed);

}  // namespace

void set_python_host(const ulpfuzz_python_host& host) { python_host = host; }

void add_python_handler(RequestHandlers& handlers) {
  handlers.add<PythonRequest>([](Connection& connection, const PythonRequest& request) {
    connection.channel.send(request);
    return PythonReply{answer_from_python(request.question)};
  });
}

Json ask_python(const Json& request) {
  Json answer = python_host ? answer_from_python(request) : answer_from_worker(request);
  if (!answer.contains("error")) return answer;
  const std::string text = answer["error"];
  if (answer.at("status") == kExitBadInput) throw InputError(text);
  throw EnvironmentError(text);
}

Index python_number_of(const Target& target) { return number_of(target.abi.self); }

void set_only_timed(bool only_timed) { results_are_unread = only_timed; }

}  // namespace ulpfuzz
