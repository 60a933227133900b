#include "core/arrays/safetensors.hpp"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kSafetensorsHeaderAt = 8;
constexpr std::uint64_t kLongestSafetensorsHeader = 100'000'000;  // the format's own limit
constexpr std::size_t kMostSafetensors = std::size_t{1} << 20;

struct SafetensorsEntry {
  std::string dtype;
  std::optional<std::vector<std::uint64_t>> shape;
  std::optional<std::vector<std::uint64_t>> offsets;
};

using SafetensorsEntries = std::map<std::string, SafetensorsEntry>;

// Not `parse_json`: a model has thousands of arrays, and their names may differ only in case.
class SafetensorsHeaderParser final : public nlohmann::json_sax<Json> {
 public:
  explicit SafetensorsHeaderParser(SafetensorsEntries& entries) : entries_(entries) {}

  bool null() override { return other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(number_integer_t /*value*/) override { return other_value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return other_value(); }
  bool binary(binary_t& /*value*/) override { return other_value(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool start_array(std::size_t /*size*/) override {
    enter();
    if (is_in_field(kInList, "shape")) list_ = &entry_->shape.emplace();
    if (is_in_field(kInList, "data_offsets")) list_ = &entry_->offsets.emplace();
    return true;
  }

  bool number_unsigned(number_unsigned_t value) override {
    // One entry past the limit is enough for the list to be refused later.
    if (list_ != nullptr && list_->size() <= kMaxRank) list_->push_back(value);
    return true;
  }

  bool string(string_t& value) override {
    if (is_in_field(kInEntry, "dtype")) entry_->dtype = value;
    return other_value();
  }

  bool key(string_t& name) override {
    if (depth_ == kInEntry) field_ = name;
    if (depth_ != kInHeader) return true;
    entry_ = nullptr;
    field_.clear();
    if (name == "__metadata__") return true;
    const auto [place, is_new] = entries_.try_emplace(name);
    if (!is_new) throw InputError(fmt::format("its header names {} twice", quoted_text(name)));
    if (entries_.size() > kMostSafetensors) throw InputError("it has over the limit of 2^20 arrays");
    entry_ = &place->second;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw InputError(fmt::format("its header is damaged: it is not JSON at byte {}", position));
  }

 private:
  enum Depth { kInHeader = 1, kInEntry, kInList };

  bool is_in_field(Depth depth, std::string_view field) const {
    return entry_ != nullptr && depth_ == depth && field_ == field;
  }
  bool other_value() const {
    if (list_ != nullptr) throw InputError(fmt::format("its header has a {} that is not of counts", field_));
    return true;
  }
  bool enter() {
    if (++depth_ > kDeepestNesting) throw InputError("its header is nested too deeply");
    return other_value();
  }
  bool leave() {
    --depth_;
    list_ = nullptr;
    return true;
  }

  SafetensorsEntries& entries_;
  int depth_ = 0;
  SafetensorsEntry* entry_ = nullptr;
  std::string field_;
  std::vector<std::uint64_t>* list_ = nullptr;
};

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
  throw InputError(fmt::format("its dtype is {}, {}", quoted_text(name),
                               name.starts_with('C') ? "complex numbers, and every op takes real ones"
                                                     : "which ulpfuzz does not have"));
}

class SafetensorsFile final : public ArrayFile {
 public:
  explicit SafetensorsFile(std::shared_ptr<const BinaryFile> file) : file_(std::move(file)) {
    const std::uint64_t length = file_->little_endian(0, kSafetensorsHeaderAt);
    if (length > kLongestSafetensorsHeader) throw InputError("its header is over the limit of 100 MB");
    SafetensorsHeaderParser parser(entries_);
    Json::sax_parse(file_->text(kSafetensorsHeaderAt, static_cast<Index>(length)), &parser);
    data_at_ = kSafetensorsHeaderAt + static_cast<Index>(length);
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> all;
    for (const auto& entry : entries_) all.push_back(entry.first);
    return all;
  }

  std::unique_ptr<StoredArray> open(const std::string& name) const override {
    constexpr std::uint64_t kLargestOffset = std::uint64_t{1} << 60;
    const auto found = entries_.find(name);
    if (found == entries_.end()) return nullptr;
    const auto& [dtype, shape, offsets] = found->second;
    if (dtype.empty() || !shape || !offsets || offsets->size() != 2)
      throw InputError("its header lacks the array's dtype, shape or two data_offsets");
    const ArrayHeader header{safetensors_element(dtype), claimed_shape(*shape)};
    const Index bytes = element_count(header.shape) * header.element.bytes;
    if (offsets->front() > kLargestOffset ||
        offsets->back() != offsets->front() + static_cast<std::uint64_t>(bytes)) {
      throw InputError(fmt::format("its header is damaged: shape {} takes {}, but its offsets are {} and {}",
                                   describe_coordinates(header.shape), counted(bytes, "byte"),
                                   offsets->front(), offsets->back()));
    }
    return plain_array(file_, data_at_ + static_cast<Index>(offsets->front()), header);
  }

 private:
  std::shared_ptr<const BinaryFile> file_;
  SafetensorsEntries entries_;
  Index data_at_ = 0;
};

}  // namespace

// The format has no magic number, but the top byte of its header's length is always zero.
bool looks_like_safetensors(std::string_view start) {
  return std::ssize(start) > kSafetensorsHeaderAt && start[kSafetensorsHeaderAt - 1] == '\0' &&
         start[kSafetensorsHeaderAt] == '{';
}

std::unique_ptr<ArrayFile> open_safetensors(std::shared_ptr<const BinaryFile> file) {
  return std::make_unique<SafetensorsFile>(std::move(file));
}

}  // namespace ulpfuzz
