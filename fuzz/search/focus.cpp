#include "fuzz/search/focus.hpp"

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "core/error.hpp"
#include "core/names.hpp"

namespace ulpfuzz {
namespace {

DimLimit parse_dim_range(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos)
    throw InputError(quoted_text(text) + " is not NAME=COUNT or NAME=LOW:HIGH");
  const std::string name = folded(trimmed(text.substr(0, equals)));
  const std::string range = text.substr(equals + 1);
  const std::size_t colon = range.find(':');
  const auto end = [&](const std::string& typed, Index if_left_out) -> Index {
    if (trimmed(typed).empty() && colon != std::string::npos) return if_left_out;
    return within(name, [&] { return integer_from(typed, 1, kLargestDim); });
  };
  const DimLimit limit{name, end(range.substr(0, colon), 1), end(range.substr(colon + 1), kLargestDim)};
  if (limit.low > limit.high) throw InputError(name + ": the range ends before it begins");
  return limit;
}

}  // namespace

Harness Focus::narrow(const Harness& harness) const {
  std::vector<DimLimit> its_dims = dims;
  std::erase_if(its_dims, [&](const DimLimit& limit) {
    return std::ranges::count(harness.op().schema().dims, limit.dim, &DimSpec::name) == 0;
  });
  return harness.narrowed(its_dims, dtypes);
}

Focus parse_focus(const std::vector<std::string>& dims, const std::vector<std::string>& dtypes) {
  Focus focus;
  const auto for_each_part = [](const char* flag, const std::vector<std::string>& values, auto take) {
    within(flag, [&] {
      for (const std::string& value : values) {
        if (split(value, ',').empty()) throw InputError("the value is empty");
        for (const std::string& part : split(value, ',')) take(part);
      }
    });
  };
  for_each_part("--dims", dims,
                [&](const std::string& part) { focus.dims.push_back(parse_dim_range(part)); });
  for_each_part("--dtype", dtypes,
                [&](const std::string& part) { focus.dtypes.push_back(parse_dtype(part)); });
  return focus;
}

}  // namespace ulpfuzz
