#include "check/profile/error_profile.hpp"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/case_json.hpp"
#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr Spelling<Yardstick> kYardsticks[] = {{"budget", Yardstick::budget},
                                               {"spike_threshold", Yardstick::spike_threshold},
                                               {"typical_error", Yardstick::typical_error},
                                               {"other_run", Yardstick::other_run}};

Json axis_profile_json(const AxisProfile& axis) {
  Json json{{"noun", axis.noun},           {"is_row", axis.is_row},     {"extent", axis.extent},
            {"first_bad", axis.first_bad}, {"last_bad", axis.last_bad}, {"bands", Json::array()}};
  for (const ErrorBand& band : axis.bands)
    json["bands"].push_back(
        {real_to_json(band.max_ulp), real_to_json(band.max_share), band.bad, band.nonfinite});
  return json;
}

Index element_count_from(const Json& json) { return integer_from(json, 0, Index{1} << 48); }

AxisProfile axis_profile_from(const Json& json) {
  AxisProfile axis{text_from(json.at("noun")), json.at("is_row"),
                   integer_from(json.at("extent"), 1, kLargestDim)};
  axis.first_bad = integer_from(json.at("first_bad"), -1, axis.extent - 1);
  axis.last_bad = integer_from(json.at("last_bad"), axis.first_bad, axis.extent - 1);
  for (const Json& band : json.at("bands")) {
    axis.bands.push_back({real_from(band.at(0)), real_from(band.at(1)), element_count_from(band.at(2)),
                          element_count_from(band.at(3))});
  }
  if (std::ssize(axis.bands) != (axis.extent - 1) / axis.band_width() + 1)
    throw InputError("the bands of a profile do not cover its axis");
  return axis;
}

std::vector<Index> ulp_classes_from(const Json& json) {
  if (std::ssize(json) != kProfileUlpClasses)
    throw InputError("a profile has the wrong number of ULP classes");
  std::vector<Index> counts;
  for (const Json& count : json) counts.push_back(element_count_from(count));
  return counts;
}

}  // namespace

void ErrorBand::merge(const ErrorBand& other) {
  max_ulp = std::max(max_ulp, other.max_ulp);
  max_share = std::max(max_share, other.max_share);
  bad += other.bad;
  nonfinite += other.nonfinite;
}

Index ErrorProfile::bad() const { return std::accumulate(bad_by_ulp.begin(), bad_by_ulp.end(), nonfinite); }

Json to_json(const Profiled& profiled) {
  if (!profiled.profile) return {{"problem", profiled.problem}};
  const ErrorProfile& profile = *profiled.profile;
  Json json{{"operand", profile.operand},         {"yardstick", spelling_of(kYardsticks, profile.yardstick)},
            {"good_by_ulp", profile.good_by_ulp}, {"bad_by_ulp", profile.bad_by_ulp},
            {"nonfinite", profile.nonfinite},     {"axes", Json::array()}};
  for (const AxisProfile& axis : profile.axes) json["axes"].push_back(axis_profile_json(axis));
  return json;
}

Profiled profiled_from_json(const Json& json) {
  if (json.contains("problem")) return {.problem = text_from(json["problem"])};
  ErrorProfile profile{.operand = text_from(json.at("operand")),
                       .yardstick = parse_spelling(kYardsticks, "yardstick", text_from(json.at("yardstick"))),
                       .good_by_ulp = ulp_classes_from(json.at("good_by_ulp")),
                       .bad_by_ulp = ulp_classes_from(json.at("bad_by_ulp")),
                       .nonfinite = element_count_from(json.at("nonfinite"))};
  for (const Json& axis : json.at("axes")) profile.axes.push_back(axis_profile_from(axis));
  return {std::move(profile)};
}

}  // namespace ulpfuzz
