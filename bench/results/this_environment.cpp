#include "bench/results/this_environment.hpp"

#include <fmt/chrono.h>
#include <sys/utsname.h>

#include <nlohmann/json.hpp>

#include "check/environment.hpp"
#include "core/parallel.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz::bench {

Environment this_environment(const std::vector<const Target*>& targets) {
  Environment environment{fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)))};
  const auto note = [&](const std::string& name, const std::string& value) {
    if (!value.empty() && std::ranges::count(environment.facts, name, &Setting<std::string>::name) == 0)
      environment.facts.push_back({name, value});
  };
  for (const Target* target : targets) {
    const Json json = environment_json(*target);
    for (const auto& field : json.items()) {
      if (field.key() != "libraries" && field.value().is_string()) note(field.key(), field.value());
    }
    note("libraries." + target->name.substr(0, target->name.find('.')), json.at("libraries"));
    if (target->device == DeviceKind::gpu)
      note("gpu_memory", describe_bytes(static_cast<double>(device(DeviceKind::gpu).info().memory)));
  }
  for (const auto& [name, value] : math_variables()) note("variables." + name, value);
  note("cores", std::to_string(core_count()));
  if (utsname system{}; uname(&system) == 0) {
    environment.host = system.nodename;
    note("system", std::string(system.sysname) + " " + system.release + " " + system.machine);
  }
  note("compiler", __VERSION__);
  return environment;
}

}  // namespace ulpfuzz::bench
