#include "cli/case_flags.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "check/given_outputs.hpp"
#include "check/harness.hpp"
#include "core/arrays/user_array.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz::cli {
namespace {

// Splits "m=2,097,121,n=5" at the commas that come before a name.
std::vector<std::string> split_settings(std::string_view text) {
  std::vector<std::string> settings;
  for (const std::string& part : split(text, ',')) {
    if (!settings.empty() && std::isdigit(static_cast<unsigned char>(part[0])) != 0) {
      settings.back() += "," + part;
    } else {
      settings.push_back(part);
    }
  }
  return settings;
}

void add_setting(const std::string& setting, Json& object) {
  const std::size_t equals = setting.find('=');
  if (equals == std::string::npos)
    throw InputError(fmt::format("expected NAME=VALUE, got {}", quoted_text(setting)));
  const std::string name = folded(setting.substr(0, equals));
  const std::string value(trimmed(setting.substr(equals + 1)));
  if (name == "broadcast" || name == "strides") {
    for (const std::string& axis : split(value, ',')) object[name].push_back(axis);
  } else if (!object.emplace(name, value).second) {
    throw InputError(fmt::format("{} is given twice", quoted_text(name)));
  }
}

Json settings_json(const std::vector<std::string>& flags) {
  Json object = Json::object();
  for (const std::string& flag : flags) {
    for (const std::string& setting : split_settings(flag)) add_setting(setting, object);
  }
  return object;
}

// "wide,spread=20": the leading word, if there is one, is the field `head`.
Json word_with_settings(const char* head, std::string_view text) {
  Json object = Json::object();
  for (const std::string& setting : split_settings(text)) {
    if (object.empty() && setting.find('=') == std::string::npos) {
      object[head] = setting;
    } else {
      add_setting(setting, object);
    }
  }
  if (object.empty()) throw InputError("the value is empty");
  return object;
}

// Quotes inf and nan in a list such as [1,-inf,nan], so that users need not get quotes past their shell.
std::string with_quoted_words(std::string_view list) {
  std::string text;
  for (std::size_t at = 0; at < list.size();) {
    const std::size_t end = std::min(list.find_first_of("[],", at), list.size());
    const std::string element(trimmed(list.substr(at, end - at)));
    const bool is_word = element.find_first_of("nN") != std::string::npos && looks_like_real(element);
    text += (is_word ? '"' + element + '"' : element) + std::string(list.substr(end, 1));
    at = end + 1;
  }
  return text;
}

Json values_json(std::string_view text) {
  if (text.starts_with('[')) return parse_json(with_quoted_words(text));
  return looks_like_real(text) ? Json(text) : word_with_settings("recipe", text);
}

// A value that begins "NAME=" applies to that operand, and any other value to all operands. The names in
// `own_fields` are settings, as in "pad=3", and not operands.
template <class Convert>
void add_operand_flags(const std::vector<std::string>& flags, const char* field,
                       const std::vector<std::string>& own_fields, Convert convert, Json& json) {
  for (const std::string& flag : flags) {
    within(fmt::format("--{}", field), [&] {
      const std::size_t end = flag.find_first_of("=,");
      const std::string name = folded(flag.substr(0, end));
      const bool for_one =
          end != std::string::npos && flag[end] == '=' && std::ranges::count(own_fields, name) == 0;
      Json& place = for_one ? json["operands"][name][field] : json[field];
      if (!place.is_null())
        throw InputError(
            fmt::format("it is given twice for {}", for_one ? quoted_text(name) : "all operands"));
      place = convert(trimmed(std::string_view(flag).substr(for_one ? end + 1 : 0)));
    });
  }
}

std::vector<Setting<FileValues>> files_by_operand(const std::vector<std::string>& flags) {
  std::vector<Setting<FileValues>> files;
  for (const std::string& flag : flags) {
    const std::size_t equals = flag.find('=');
    if (equals == std::string::npos || equals + 1 == flag.size())
      throw InputError("expected OPERAND=FILE, such as x=data.npy, got " + quoted_text(flag));
    const std::string name = folded(flag.substr(0, equals));
    if (std::ranges::count(files, name, &Setting<FileValues>::name) > 0)
      throw InputError("it is given twice for " + quoted_text(name));
    files.push_back({name, parse_file_reference(flag.substr(equals + 1))});
  }
  return files;
}

void add_input_files(const std::vector<std::string>& flags, Json& json) {
  for (const auto& [name, file] : files_by_operand(flags)) {
    Json& values = json["operands"][name]["values"];
    if (!values.is_null()) throw InputError(fmt::format("{} also has --values", quoted_text(name)));
    values = {{"file", file.path}, {"array", file.array}};
  }
}

// An output's dtype is taken from its file, like an input's. Optional operands that no flag names are
// omitted.
void add_given_outputs(const std::vector<Setting<FileValues>>& outputs, Json& json) {
  const std::string typed_target = text_from(json["target"]);
  if (typed_target.find('.') == std::string::npos) json["target"] = stand_in_name(find_op(typed_target));
  const std::vector<OperandSpec>& specs = harness_for(text_from(json["target"])).op().schema().operands;
  Json& operands = json["operands"];
  for (const auto& [name, file] : outputs) {
    within("--output", [&, &name = name, &file = file] {
      find_name("operand", name, names_in(specs));
      const ElementType element = UserArray(file, name).element();
      Json& operand = operands[name];
      if (operand.is_null()) operand = Json::object();
      if (!json.contains("dtype") && !operand.contains("values") &&
          element.family == ElementType::Family::floating)
        operand.emplace("dtype", name_of(element.format));
    });
  }
  for (const OperandSpec& spec : specs) {
    if (spec.optional && !operands.contains(spec.name)) operands[spec.name] = nullptr;
  }
}

// An input left to its default values would not be the one that the given output was computed from.
void require_every_input(const Json& json, const Case& test_case) {
  const Op& op = harness_for(test_case.target).op();
  for (int index = 0; index < op.operand_count() && !json.contains("values"); ++index) {
    const std::string& name = test_case.operands[index].name;
    if (is_read(op.access(test_case, index)) &&
        !json["operands"].value(name, Json::object()).contains("values"))
      throw InputError(
          fmt::format("--output needs every input that it was computed from; add --input {}=FILE", name));
  }
}

}  // namespace

Flags CheckFlags::declare(CommonFlags& common) {
  return {{"target", &target, "TARGET", "See `ulpfuzz list`; with --output, an op will do", true},
          {"--input", &inputs, "OPERAND=FILE[:ARRAY]", "Your own values, such as a=x.npy or a=data.h5:/Data"},
          {"--output", &outputs, "OPERAND=FILE[:ARRAY]", "Judge this result, and run no kernel"},
          {"--dims", &dims, "NAME=COUNT,...", "Such as m=2.5M,n=5,k=7"},
          {"--axes", &axes, "DIM=COUNT,...", "The real axes of an op on rows, such as rows=2,cols=5,rows=3"},
          {"--in-place", &in_place, "OUTPUT=INPUT", "An output that is an input's memory, such as out=x"},
          {"--dtype", &dtypes, "[OPERAND=]DTYPE", "Such as f16, c=f32 or f16,f16,f32"},
          {"--values", &values, "[OPERAND=]RECIPE", "Such as ones, x=-0.5, a=wide,spread=20 or x=[1,2]"},
          {"--layout", &layouts, "[OPERAND=]LAYOUT", "Such as col or a=row,pad=3,offset=1"},
          {"--attr", &attributes, "NAME=NUMBER,...", "The op's attributes, such as alpha=2,beta=1"},
          {"--option", &options, "NAME=VALUE,...", "The target's options, such as math=tf32"},
          {"--omit", &omitted, "OPERAND,...", "Optional operands to leave out"},
          {"--seed", &seed, "N", "Seed of the values (default 0)"},
          common.out_flag(),
          common.repro_flag(),
          common.strict_flag(),
          common.deadline_flag()};
}

Case case_from_flags(const CheckFlags& flags) {
  Json json{{"target", flags.target}};
  json["dims"] = within("--dims", [&] { return settings_json(flags.dims); });
  json["attributes"] = within("--attr", [&] { return settings_json(flags.attributes); });
  json["options"] = within("--option", [&] { return settings_json(flags.options); });
  if (flags.axes) json["axes"] = split_settings(*flags.axes);
  const Json in_place = within("--in-place", [&] { return settings_json(flags.in_place); });
  for (const auto& [output, input] : in_place.items()) json["operands"][output]["memory_of"] = input;
  if (flags.seed) json["seed"] = *flags.seed;
  add_operand_flags(flags.dtypes, "dtype", {}, [](std::string_view text) { return Json(text); }, json);
  add_operand_flags(flags.values, "values", {"recipe", "scale", "sign"}, values_json, json);
  add_operand_flags(
      flags.layouts, "layout", {"order", "step", "pad", "plane_pad", "gap", "offset", "broadcast", "strides"},
      [](std::string_view text) { return word_with_settings("order", text); }, json);
  within("--input", [&] { add_input_files(flags.inputs, json); });
  for (const std::string& flag : flags.omitted) {
    for (const std::string& name : split(flag, ',')) json["operands"][folded(name)] = nullptr;
  }
  if (flags.outputs.empty()) return case_from_json(json);
  add_given_outputs(outputs_from_flags(flags), json);
  Case test_case = case_from_json(json);
  require_every_input(json, test_case);
  return test_case;
}

std::vector<Setting<FileValues>> outputs_from_flags(const CheckFlags& flags) {
  return within("--output", [&] { return files_by_operand(flags.outputs); });
}

}  // namespace ulpfuzz::cli
