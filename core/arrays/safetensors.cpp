#include "core/arrays/safetensors.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kSafetensorsHeaderAt = 8;
constexpr std::uint64_t kLongestSafetensorsHeader = 100'000'000;  // the format's own limit
constexpr Index kMostSafetensorsValues = Index{1} << 23;          // an array takes about ten

// Not `Json` or `parse_json`: a model has thousands of arrays, and their names may differ only in case.
using SortedJson = nlohmann::json;

SortedJson safetensors_entries(const std::string& header) {
  // Each value follows one of these, and takes far more memory than its text.
  const auto precedes_value = [](char letter) { return letter == ',' || letter == '[' || letter == '{'; };
  if (std::ranges::count_if(header, precedes_value) > kMostSafetensorsValues)
    throw InputError("its header is over the limit of 2^23 values");
  SortedJson entries = SortedJson::parse(header, nullptr, false);
  if (!entries.is_object()) throw InputError("its header is damaged: it is not JSON");
  // The parser keeps the last of two arrays of one name. A second pass, which keeps nothing, sees both.
  std::size_t names = 0;
  std::ignore = SortedJson::parse(
      header, [&](int depth, SortedJson::parse_event_t event, const SortedJson& /*parsed*/) {
        names += depth == 1 && event == SortedJson::parse_event_t::key ? 1 : 0;
        return false;
      });
  if (names > entries.size()) throw InputError("its header names an array twice");
  entries.erase("__metadata__");
  return entries;
}

ElementType safetensors_element(const std::string& name) {
  using enum ElementType::Family;
  for (const DTypeNames& each : kDTypes) {
    if (!name.empty() && name == each.safetensors && !is_integer(each.dtype))
      return ElementType::floating(each.dtype);
  }
  for (const Index bytes : {1, 2, 4, 8}) {
    if (name == fmt::format("I{}", 8 * bytes)) return {signed_integer, bytes};
    if (name == fmt::format("U{}", 8 * bytes)) return {unsigned_integer, bytes};
  }
  if (name == "BOOL") return {boolean, 1};
  if (name == "F4") return {unsigned_integer, 1};  // read as the bytes of e2m1x2
  throw InputError(fmt::format("its dtype is {}, {}", quoted_text(name),
                               name.starts_with('C') ? "complex numbers, and every op takes real ones"
                                                     : "which ulpfuzz does not have"));
}

StoredArray safetensors_array(const SharedFile& file, Index data_at, const SortedJson& entry) {
  constexpr std::uint64_t kLargestOffset = std::uint64_t{1} << 60;
  if (!entry.contains("dtype") || !entry["dtype"].is_string() || !entry.contains("shape") ||
      !entry.contains("data_offsets") || entry["data_offsets"].size() != 2)
    throw InputError("its header lacks the array's dtype, shape or two data_offsets");
  const auto counts = [&](const char* field) {
    if (!entry[field].is_array() || !std::ranges::all_of(entry[field], &SortedJson::is_number_unsigned))
      throw InputError(fmt::format("its header has a {} that is not of counts", field));
    return entry[field].get<std::vector<std::uint64_t>>();
  };
  std::vector<std::uint64_t> shape = counts("shape");
  if (entry["dtype"] == "F4") {
    if (shape.empty() || shape.back() % 2 != 0)
      throw InputError("its dtype is F4, and its rows are not whole bytes");
    shape.back() /= 2;
  }
  const ArrayHeader header{safetensors_element(entry["dtype"]), claimed_shape(shape)};
  const Index bytes = element_count(header.shape) * header.element.bytes;
  const std::vector<std::uint64_t> offsets = counts("data_offsets");
  if (offsets[0] > kLargestOffset || offsets[1] != offsets[0] + static_cast<std::uint64_t>(bytes)) {
    throw InputError(fmt::format("its header is damaged: shape {} takes {}, but its offsets are {} and {}",
                                 describe_coordinates(header.shape), counted(bytes, "byte"), offsets[0],
                                 offsets[1]));
  }
  return plain_array(file, data_at + static_cast<Index>(offsets[0]), header);
}

}  // namespace

// The format has no magic number, but the top byte of its header's length is always zero.
bool looks_like_safetensors(std::string_view start) {
  return std::ssize(start) > kSafetensorsHeaderAt && start[kSafetensorsHeaderAt - 1] == '\0' &&
         start[kSafetensorsHeaderAt] == '{';
}

ArrayFile open_safetensors(const SharedFile& file) {
  const std::uint64_t length = file->little_endian(0, kSafetensorsHeaderAt);
  if (length > kLongestSafetensorsHeader) throw InputError("its header is over the limit of 100 MB");
  const auto entries = std::make_shared<const SortedJson>(
      safetensors_entries(file->text(kSafetensorsHeaderAt, static_cast<Index>(length))));
  const auto names = [entries] {
    std::vector<std::string> all;
    for (const auto& entry : entries->items()) all.push_back(entry.key());
    return all;
  };
  const auto open = [=](const std::string& name) -> std::optional<StoredArray> {
    if (!entries->contains(name)) return std::nullopt;
    return safetensors_array(file, kSafetensorsHeaderAt + static_cast<Index>(length), entries->at(name));
  };
  return {names, open};
}

}  // namespace ulpfuzz
