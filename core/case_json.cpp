#include "core/case_json.hpp"

#include <fmt/core.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/names.hpp"
#include "core/quantity.hpp"
#include "core/recipe_catalog.hpp"

namespace ulpfuzz {
namespace {

struct Field {
  std::string name;
  std::function<void(const Json&)> read;
};

void already_read(const Json& /*value*/) {}

// Fields are read in the order of `fields`, so that their order in the file does not matter.
void read_fields(const Json& json, std::string_view what, const std::vector<Field>& fields) {
  const std::vector<std::string> names = names_in(fields);
  std::vector<const Json*> given(fields.size());
  for (const auto& [name, value] : object_from(json).items()) given[find_name(what, name, names)] = &value;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (given[i] != nullptr) within(fields[i].name, [&] { fields[i].read(*given[i]); });
  }
}

template <class Item, class Read>
void read_named(const Json& json, std::string_view what, std::vector<Item>& items, Read read) {
  std::vector<Field> fields;
  fields.reserve(items.size());
  for (Item& each : items) fields.push_back({each.name, [&](const Json& value) { read(value, each); }});
  read_fields(json, what, fields);
}

template <class Integer>
Field integer_field(std::string name, Integer& place, Index low, Index high) {
  return {std::move(name), [&place, low, high](const Json& value) {
            place = static_cast<Integer>(integer_from(value, low, high));
          }};
}

Order order_from(const Json& json) {
  return json.is_array() ? order_of(coordinates_from(json)) : parse_order(text_from(json));
}

Layout layout_from(const Json& json) {
  Layout layout;
  if (json.is_string() || json.is_array()) return {.order = order_from(json)};
  const auto read_broadcast = [&](const Json& axes) {
    if (axes.is_object()) throw InputError("expected an axis number or a list of them");
    for (const Json& axis : axes) layout.broadcast |= 1U << integer_from(axis, 0, kMaxRank - 1);
  };
  read_fields(json, "layout field",
              {{"order", [&](const Json& value) { layout.order = order_from(value); }},
               integer_field("step", layout.step, 1, kLargestDim),
               integer_field("pad", layout.pad, 0, kLargestDim),
               integer_field("plane_pad", layout.plane_pad, 0, kLargestDim),
               integer_field("gap", layout.gap, 0, kLargestDim),
               integer_field("offset", layout.offset, 0, kLargestDim),
               {"strides", [&](const Json& value) { layout.strides = coordinates_from(value); }},
               {"broadcast", read_broadcast}});
  if (layout.has_strides() && (layout.step != 1 || layout.pad + layout.plane_pad + layout.gap != 0))
    throw InputError("give either strides, or a step and padding");
  return layout;
}

Recipe recipe_from(const Json& json) {
  if (json.is_string() && !looks_like_real(text_from(json))) return recipe_named(text_from(json));
  if (json.is_number() || json.is_string()) {
    Recipe constant = recipe_named("constant");
    set_value(constant, real_from(json));
    return constant;
  }
  const Json* name = find_field(json, "recipe");
  Recipe recipe = name != nullptr ? recipe_named(text_from(*name)) : Recipe{};
  const RecipeInfo& info = info_of(recipe.kind);
  std::vector<Field> fields{{"recipe", already_read},
                            {"sign", [&](const Json& value) { recipe.sign = parse_sign(text_from(value)); }}};
  if (info.has_scale) fields.push_back(integer_field("scale", recipe.scale, -kLargestScale, kLargestScale));
  if (info.largest_spread > 0)
    fields.push_back(integer_field("spread", recipe.spread, 0, info.largest_spread));
  if (info.has_one_in) fields.push_back(integer_field("one_in", recipe.one_in, 1, kLargestDim));
  if (info.has_axis) fields.push_back(integer_field("axis", recipe.axis, -kMaxRank, kMaxRank - 1));
  if (info.has_count) fields.push_back(integer_field("count", recipe.count, 1, kLargestDim));
  if (info.has_value)
    fields.push_back({"value", [&](const Json& value) { set_value(recipe, real_from(value)); }});
  for (const auto& [field_name, field] : kMaskFields) {
    if (recipe.kind == RecipeKind::mask)
      fields.push_back(integer_field(field_name, recipe.pattern.*field, MaskPattern{}.*field, kLargestDim));
  }
  read_fields(json, fmt::format("field of recipe {}", info.name), fields);
  if (recipe.kind == RecipeKind::large_mean && !std::isfinite(value_of(recipe))) {
    throw InputError("value: the mean must be finite");
  }
  return recipe;
}

void flatten(const Json& json, std::vector<double>& values) {  // NOLINT(misc-no-recursion)
  if (!json.is_array()) return values.push_back(real_from(json));
  for (const Json& row : json) {
    if (row.is_array() != json[0].is_array() || row.size() != json[0].size()) {
      throw InputError("the rows of a nested list differ in length");
    }
    flatten(row, values);
  }
}

FileValues file_values_from(const Json& json) {
  FileValues file;
  read_fields(json, "field of values in a file",
              {{"file", [&](const Json& value) { file.path = text_from(value); }},
               {"array", [&](const Json& value) { file.array = text_from(value); }},
               {"hash", [&](const Json& value) { file.hash = text_from(value); }},
               {"origin", [&](const Json& value) { file.origin = coordinates_from(value); }}});
  return file;
}

void read_values(const Json& json, Operand& operand) {
  operand.literal.clear();
  operand.file.reset();
  if (json.is_object() && find_field(json, "file") != nullptr) {
    operand.file = file_values_from(json);
    operand.recipe = {};
    return;
  }
  if (!json.is_array()) {
    operand.recipe = recipe_from(json);
    return;
  }
  flatten(json, operand.literal);
  if (operand.literal.empty()) throw InputError("the list is empty");
  operand.recipe = {};
}

Override override_from(const Json& json) {
  if (find_field(json, "at") == nullptr || find_field(json, "value") == nullptr) {
    throw InputError(R"(each one looks like {"at": [0, 3], "value": 1.5})");
  }
  Override entry;
  read_fields(json, "field",
              {{"at", [&](const Json& value) { entry.at = coordinates_from(value); }},
               {"value", [&](const Json& value) { entry.value = real_from(value); }}});
  return entry;
}

void read_operand(const Json& json, Operand& operand) {
  operand.omitted = json.is_null();
  if (operand.omitted) return;
  const auto read_overrides = [&](const Json& list) {
    for (const Json& entry : list_from(list)) operand.overrides.push_back(override_from(entry));
  };
  read_fields(json, "operand field",
              {{"dtype", [&](const Json& value) { operand.dtype = parse_dtype(text_from(value)); }},
               {"layout", [&](const Json& value) { operand.layout = layout_from(value); }},
               {"memory_of", [&](const Json& value) { operand.memory_of = folded(text_from(value)); }},
               {"values", [&](const Json& value) { read_values(value, operand); }},
               {"overrides", read_overrides}});
}

// They give the dims that they are factors of.
void read_axes(const Json& list, Case& test_case) {
  if (list_from(list).size() > kMaxRank) throw InputError(fmt::format("there may be at most {}", kMaxRank));
  test_case.axes.clear();
  for (auto& dim : test_case.dims) dim.value = list.empty() ? dim.value : 1;
  for (const Json& entry : list) {
    const std::string text = entry.is_string() ? text_from(entry) : "";
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) throw InputError(R"(they look like ["rows=2", "cols=5", "rows=3"])");
    auto& [name, extent] = test_case.dims[find_name("dim", text.substr(0, equals), names_in(test_case.dims))];
    test_case.axes.push_back({name, integer_from(text.substr(equals + 1), 0, kLargestDim)});
    if (__builtin_mul_overflow(extent, test_case.axes.back().value, &extent) || extent > kLargestDim)
      throw InputError(fmt::format("those of {} have over 2^40 elements together", name));
  }
}

Json to_json(const Layout& layout) {
  if (layout == Layout{.order = layout.order}) return name_of(layout.order);
  Json json{{"order", name_of(layout.order)}};
  if (layout.has_strides()) json["strides"] = ulpfuzz::to_json(layout.strides);
  if (layout.step != 1) json["step"] = layout.step;
  if (layout.pad != 0) json["pad"] = layout.pad;
  if (layout.plane_pad != 0) json["plane_pad"] = layout.plane_pad;
  if (layout.gap != 0) json["gap"] = layout.gap;
  if (layout.offset != 0) json["offset"] = layout.offset;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (layout.broadcasts(axis)) json["broadcast"].push_back(axis);
  }
  return json;
}

Json to_json(const Recipe& recipe) {
  const RecipeInfo& info = info_of(recipe.kind);
  Json json{{"recipe", info.name}};
  if (info.has_value) json["value"] = real_to_json(value_of(recipe));
  if (info.has_scale) json["scale"] = recipe.scale;
  if (info.largest_spread > 0) json["spread"] = recipe.spread;
  if (info.has_one_in) json["one_in"] = recipe.one_in;
  if (info.has_axis) json["axis"] = recipe.axis;
  if (recipe.count > 0) json["count"] = recipe.count;
  for (const auto& [name, field] : kMaskFields) {
    if (recipe.pattern.*field != MaskPattern{}.*field) json[name] = recipe.pattern.*field;
  }
  if (recipe.sign != Sign::natural) json["sign"] = name_of(recipe.sign);
  return json;
}

Json to_json(const FileValues& file) {
  Json json{{"file", file.path}};
  if (!file.array.empty()) json["array"] = file.array;
  if (!file.hash.empty()) json["hash"] = file.hash;
  json["origin"] = to_json(file.origin);
  return json;
}

Json to_json(const Operand& operand) {
  if (operand.omitted) return nullptr;
  Json json{{"dtype", name_of(operand.dtype)}, {"layout", to_json(operand.layout)}};
  if (!operand.memory_of.empty()) json["memory_of"] = operand.memory_of;
  if (operand.literal.empty())
    json["values"] = operand.file ? to_json(*operand.file) : to_json(operand.recipe);
  for (const double value : operand.literal) json["values"].push_back(real_to_json(value));
  for (const Override& entry : operand.overrides)
    json["overrides"].push_back({{"at", to_json(entry.at)}, {"value", real_to_json(entry.value)}});
  return json;
}

}  // namespace

const Json* find_field(const Json& object, std::string_view name) {
  for (const auto& [key, value] : object_from(object).items()) {
    if (folded(key) == name) return &value;
  }
  return nullptr;
}

Json to_json(const Axes& coordinates) { return std::vector<Index>(coordinates.begin(), coordinates.end()); }

Axes coordinates_from(const Json& list) {
  if (!list.is_array() || list.size() > kMaxRank) throw InputError("expected one coordinate per axis");
  Axes coordinates;
  for (const Json& coordinate : list) coordinates.push_back(count_from(coordinate));
  return coordinates;
}

Json to_json(const TargetSource& source) {
  return source.flags.empty() ? Json(source.file) : Json{{"file", source.file}, {"flags", source.flags}};
}

TargetSource source_from_json(const Json& json) {
  if (json.is_string()) return {text_from(json)};
  TargetSource source;
  const auto read_flags = [&](const Json& list) {
    for (const Json& flag : list_from(list)) source.flags.push_back(text_from(flag));
  };
  read_fields(json, "field",
              {{"file", [&](const Json& value) { source.file = text_from(value); }}, {"flags", read_flags}});
  if (source.file.empty()) throw InputError("it needs a file");
  return source;
}

Json to_json(const Case& test_case) {
  Json json{{"format", kFileFormat}, {"target", test_case.target}, {"op", test_case.op}};
  if (!test_case.source.file.empty()) json["source"] = to_json(test_case.source);
  for (const auto& [name, value] : test_case.dims) json["dims"][name] = value;
  for (const auto& [name, value] : fitted_axes(test_case))
    json["axes"].push_back(fmt::format("{}={}", name, value));
  for (const auto& [name, value] : test_case.attributes) json["attributes"][name] = real_to_json(value);
  for (const auto& [name, value] : test_case.options) json["options"][name] = value;
  json["seed"] = test_case.seed;
  for (const Operand& operand : test_case.operands) json["operands"][operand.name] = to_json(operand);
  return json;
}

void apply_json(const Json& json, Case& test_case) {
  const auto read_dims = [&](const Json& dims) {
    const bool has_axes = find_field(json, "axes") != nullptr && !test_case.axes.empty();
    read_named(dims, "dim", test_case.dims, [&](const Json& value, auto& dim) {
      const Index of_axes = std::exchange(dim.value, integer_from(value, 0, kLargestDim));
      if (has_axes && of_axes != dim.value)
        throw InputError(
            fmt::format("it is {}, but its axes give {}", with_commas(dim.value), with_commas(of_axes)));
    });
  };
  const auto read_attributes = [&](const Json& attributes) {
    read_named(attributes, "attribute", test_case.attributes, [](const Json& value, auto& attribute) {
      const std::string word = folded(value.is_string() ? text_from(value) : compact_text(value));
      attribute.value =
          word == "true" || word == "false" ? static_cast<double>(word == "true") : real_from(value);
    });
  };
  const auto read_options = [&](const Json& options) {
    read_named(options, "option", test_case.options, [](const Json& value, auto& option) {
      option.value = value.is_number() || value.is_boolean() ? compact_text(value) : text_from(value);
    });
  };
  const auto read_every_layout = [&](const Json& value) {
    for (Operand& operand : test_case.operands) operand.layout = layout_from(value);
  };
  const auto read_every_recipe = [&](const Json& value) {
    for (Operand& operand : test_case.operands) {
      if (!is_integer(operand.dtype) || is_quantized(operand.dtype)) operand.recipe = recipe_from(value);
    }
  };
  read_fields(json, "field",
              {{"format", already_read},
               {"target", already_read},
               {"op", already_read},
               {"source", already_read},
               {"dtype", already_read},
               {"note", already_read},
               {"axes", [&](const Json& value) { read_axes(value, test_case); }},
               {"dims", read_dims},
               {"attributes", read_attributes},
               {"options", read_options},
               integer_field("seed", test_case.seed, 0, std::numeric_limits<Index>::max()),
               {"layout", read_every_layout},
               {"values", read_every_recipe},
               {"operands",
                [&](const Json& value) { read_named(value, "operand", test_case.operands, read_operand); }}});
}

Case stored_case_from_json(const Json& json) {
  const auto text = [&](const char* name) {
    const Json* field = find_field(json, name);
    return field != nullptr ? within(name, [&] { return folded(text_from(*field)); }) : "";
  };
  const auto take_names = [&](const char* name, auto& list) {
    const Json* field = find_field(json, name);
    if (field == nullptr) return;
    for (const auto& each : within(name, [&] { return object_from(*field).items(); }))
      list.push_back({folded(each.key())});
  };
  Case stored{text("target"), text("op")};
  if (stored.target.empty()) throw InputError("it names no target");
  take_names("dims", stored.dims);
  take_names("attributes", stored.attributes);
  take_names("options", stored.options);
  take_names("operands", stored.operands);
  // A hand-written case may give one dtype and one recipe without naming any operand. A placeholder holds
  // them.
  if (stored.operands.empty()) stored.operands.push_back({"operands"});
  const std::string dtype = text("dtype");
  for (Operand& operand : stored.operands) {
    if (!dtype.empty()) operand.dtype = parse_dtype(dtype.substr(0, dtype.find(',')));
  }
  apply_json(json, stored);
  if (const Json* source = find_field(json, "source"))
    stored.source = within("source", [&] { return source_from_json(*source); });
  return stored;
}

}  // namespace ulpfuzz
