#include "python/capi/questions.hpp"

#include <map>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace ulpfuzz {
namespace {

std::map<std::string, Json (*)(const Json&)>& answerers() {
  static std::map<std::string, Json (*)(const Json&)> all;
  return all;
}

Json answer_or_error(const char* text) {
  try {
    const Json request = Json::parse(text);
    const std::string type = request.at("type");
    if (!answerers().contains(type)) throw EnvironmentError("Python asked the unknown question " + type);
    return answerers()[type](request);
  } catch (const InputError& error) {
    return {{"error", error.what()}, {"status", kExitBadInput}};
  } catch (const std::exception& error) {
    return {{"error", error.what()}, {"status", kExitEnvironment}};
  }
}

}  // namespace

QuestionRegistration::QuestionRegistration(const std::string& type, Json (*answer)(const Json&)) {
  answerers()[type] = answer;
}

}  // namespace ulpfuzz

// The answer lasts until this thread's next question.
extern "C" const char* ulpfuzz_ask(const char* request) {
  thread_local std::string answer;
  answer = ulpfuzz::compact_text(ulpfuzz::answer_or_error(request));
  return answer.c_str();
}
