// Structs as JSON objects. A struct lists its fields once, and the list serves both to write and to read it:
//
//   void list_fields(auto&& field, Drift& it) { ULPFUZZ_MEMBERS(optimizer, steps); }
//
// `field` is a FieldWriter or a FieldReader.
#pragma once

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/case_json.hpp"

namespace ulpfuzz {

// Lists members that are stored under their own names, so renaming one changes the file format.
#define ULPFUZZ_MEMBER(member) field(#member, it.member);
#define ULPFUZZ_MEMBERS(...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(ULPFUZZ_MEMBER, __VA_ARGS__)) void()

// Far above any run, and low enough that the sum of many cannot overflow. A larger count is read as this.
constexpr Index kLargestStoredCount = Index{1} << 52;

// A type that has a `to_json` of its own names its reader here.
template <class Value>
inline constexpr auto kJsonReader = nullptr;
template <>
inline constexpr auto kJsonReader<Axes> = coordinates_from;
template <>
inline constexpr auto kJsonReader<TargetSource> = source_from_json;

template <class Value>
concept HasOwnJson = !std::is_null_pointer_v<decltype(kJsonReader<Value>)>;
template <class Value>
concept IsList = requires(Value list) { list.insert(list.end(), *list.begin()); } &&
                 !std::same_as<Value, std::string> && !std::same_as<Value, Json>;
template <class Value>
concept IsDictionary = std::same_as<Value, std::map<std::string, typename Value::mapped_type>> ||
                       std::same_as<Value, std::vector<Setting<Index>>> ||
                       std::same_as<Value, std::vector<Setting<std::string>>>;

struct FieldWriter {
  Json& object;

  // A third argument is the function that reads the field, where its type's usual rule will not do.
  void operator()(const char* name, const auto& value, const auto&... /*read*/) const {
    object[name] = json_of(value);
  }
  // An enum, which is stored as its name.
  void named(const char* name, auto value, auto /*parse*/) const { object[name] = name_of(value); }
  // One that is not stored in the usual form for its type.
  void converted(const char* name, const auto& value, auto write, auto /*read*/) const {
    object[name] = write(value);
  }
  // Left out unless the condition holds.
  void only_if(bool condition, const char* name, const auto& value) const {
    if (condition) (*this)(name, value);
  }
  void write_only(const char* name, const auto& value) const { (*this)(name, value); }
  void read_only(const char* /*name*/, const auto& /*value*/) const {}
  // Fields that a file may not leave out.
  void require(std::initializer_list<const char*> /*names*/) const {}

  template <class Record>
  static Json object_of(const Record& record) {
    Json json = Json::object();
    list_fields(FieldWriter{json}, const_cast<Record&>(record));  // a writer changes nothing
    return json;
  }

  template <class Value>
  static Json json_of(const Value& value) {
    if constexpr (HasOwnJson<Value> || std::same_as<Value, Case>) {
      return to_json(value);
    } else if constexpr (requires(FieldWriter field, Value record) { list_fields(field, record); }) {
      return object_of(value);
    } else if constexpr (requires { value.has_value(); }) {
      return value ? json_of(*value) : Json();
    } else if constexpr (IsDictionary<Value>) {
      Json json = Json::object();
      for (const auto& [name, each] : value) json[name] = json_of(each);
      return json;
    } else if constexpr (IsList<Value>) {
      Json json = Json::array();
      for (const auto& each : value) json.push_back(json_of(each));
      return json;
    } else if constexpr (std::same_as<Value, std::filesystem::path>) {
      return std::vector<char>(value.native().begin(), value.native().end());  // it may not be UTF-8
    } else if constexpr (std::same_as<Value, double>) {
      return real_to_json(value);
    } else if constexpr (requires { value.to_ulong(); }) {
      return value.to_ulong();
    } else {
      return value;
    }
  }
};

enum class JsonOrigin {
  file,          // files gain fields and people type them, so one that is missing keeps its default
  measurements,  // every field is there, and none is negative unless it has a reader of its own
  message,       // from another process of this build: every field is there, and its integers may be any
};

// Throws InputError, naming the field. One that is unknown is ignored.
struct FieldReader {
  const Json& object;
  JsonOrigin origin = JsonOrigin::file;
  Case (*read_case)(const Json&) = stored_case_from_json;

  bool has(const char* name) const { return object_from(object).contains(name) && !object[name].is_null(); }

  // Calls `use` with the field, if it is there.
  void visit(const char* name, const auto& use) const {
    if (origin == JsonOrigin::message) {
      use(object.at(name));
    } else if (origin == JsonOrigin::measurements || has(name)) {
      if (!object_from(object).contains(name)) throw InputError(std::string(name) + ": it is missing");
      try {
        within(name, [&] { use(object[name]); });
      } catch (const Json::exception& error) {
        throw InputError(std::string(name) + ": " + std::string(cause_of(error)));
      }
    }
  }

  // Calls `use` with each entry of the field, which is a list.
  void each(const char* name, const auto& use) const {
    visit(name, [&](const Json& list) { std::ranges::for_each(list_from(list), use); });
  }

  void operator()(const char* name, auto& value) const {
    visit(name, [&](const Json& json) { read(json, value); });
  }
  void operator()(const char* name, auto& value, const auto& read_value) const {
    visit(name, [&](const Json& json) { value = read_value(json); });
  }
  void named(const char* name, auto& value, auto parse) const {
    visit(name, [&](const Json& json) { value = parse(text_from(json)); });
  }
  void converted(const char* name, auto& value, auto /*write*/, auto read_value) const {
    (*this)(name, value, read_value);
  }
  void only_if(bool /*condition*/, const char* name, auto& value) const { (*this)(name, value); }
  void write_only(const char* /*name*/, const auto& /*value*/) const {}
  void read_only(const char* name, auto& value) const { (*this)(name, value); }
  void require(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (!has(name)) throw InputError(std::string(name) + ": it is missing");
    }
  }

  template <class Value>
  void read(const Json& json, Value& value) const {
    const bool is_message = origin == JsonOrigin::message;
    if constexpr (HasOwnJson<Value>) {
      value = kJsonReader<Value>(json);
    } else if constexpr (std::same_as<Value, Case>) {
      value = read_case(json);
    } else if constexpr (requires { list_fields(*this, value); }) {
      list_fields(FieldReader{json, origin, read_case}, value);
    } else if constexpr (requires { value.has_value(); }) {
      if (!json.is_null()) read(json, value.emplace());
    } else if constexpr (IsDictionary<Value>) {
      for (const auto& member : object_from(json).items()) {
        auto [no_name, each] = typename Value::value_type{};
        read(member.value(), each);
        value.insert(value.end(), {member.key(), std::move(each)});
      }
    } else if constexpr (IsList<Value>) {
      for (const Json& entry : list_from(json)) {
        typename Value::value_type each{};
        const auto read_entry = [&] { read(entry, each); };
        origin == JsonOrigin::measurements ? within("item " + std::to_string(value.size() + 1), read_entry)
                                           : read_entry();
        value.insert(value.end(), std::move(each));
      }
    } else if constexpr (std::same_as<Value, std::filesystem::path>) {
      const std::vector<char> bytes = json;
      value = std::string(bytes.begin(), bytes.end());
    } else if constexpr (std::same_as<Value, double>) {
      value = real_from(json);
      if (origin == JsonOrigin::measurements && !(value >= 0))
        throw InputError("expected a number from 0 up");
    } else if constexpr (std::same_as<Value, Index>) {
      value = is_message ? json.get<Index>() : std::min(count_from(json), kLargestStoredCount);
    } else if constexpr (std::same_as<Value, std::uint64_t>) {
      value = is_message ? json.get<Value>() : static_cast<Value>(count_from(json));
    } else if constexpr (std::same_as<Value, std::string>) {
      value = text_from(json);
    } else if constexpr (requires { value.to_ulong(); }) {
      value = json.get<unsigned long>();
    } else {
      value = json.get<Value>();
    }
  }
};

template <class Record, JsonOrigin kOrigin = JsonOrigin::file>
Record record_from(const Json& json) {
  Record record{};
  list_fields(FieldReader{json, kOrigin}, record);
  return record;
}

}  // namespace ulpfuzz
