// Reads and writes both kinds of result file. Each struct lists its fields once, for either direction.
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "bench/results/sweep_results.hpp"
#include "core/files.hpp"
#include "core/names.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr std::string_view kBenchKind = "bench";
constexpr std::string_view kSweepKind = "sweep";

constexpr Spelling<RowStatus> kRowStatuses[] = {{"ok", RowStatus::ok},
                                                {"wrong", RowStatus::wrong},
                                                {"failed", RowStatus::failed},
                                                {"unsupported", RowStatus::unsupported},
                                                {"skipped", RowStatus::skipped}};

// Wrappers for fields that are not stored in the usual form for their type.
struct AsObject {
  std::string& json_text;
};
struct AsHexFloat {
  double& value;
};
struct AsSigned {
  double& value;
};

// Lists members that are stored under their own names, so renaming one changes the file format.
#define ULPFUZZ_FIELD(member) field(#member, it.member);
#define ULPFUZZ_FIELDS(...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(ULPFUZZ_FIELD, __VA_ARGS__)) void()

void list_fields(auto&& field, Environment& it) { ULPFUZZ_FIELDS(date, host, facts); }

void list_fields(auto&& field, Problem& it) { ULPFUZZ_FIELDS(kind, severity, summary); }

void list_fields(auto&& field, Timing& it) {
  ULPFUZZ_FIELDS(seconds, noise, throttled, iterations, repetitions);
}

void list_fields(auto&& field, Throughput& it) {
  field("flops_per_second", it.flops);
  field("bytes_per_second", it.bytes);
  ULPFUZZ_FIELDS(ceiling_share, ceiling);
}

void list_fields(auto&& field, RowBucket& it) {
  ULPFUZZ_FIELDS(first_row, max_ulp, budget_share, bad_elements);
}

void list_fields(auto&& field, ErrorFigures& it) {
  ULPFUZZ_FIELDS(elements, undecided, max_ulp, p99_ulp, mean_ulp);
  field("bias_ulp", AsSigned{it.bias_ulp});
  ULPFUZZ_FIELDS(budget_share, histogram, row_dim, rows, by_row);
}

void list_fields(auto&& field, Row& it) {
  ULPFUZZ_FIELDS(name, target, op, device, shape, dims, dtype, options, status, reason, problems, kernels,
                 timing, throughput, errors, repeatable, promises_to_repeat, input_hash, output_hash);
  field("case", AsObject{it.case_text});
}

void list_fields(auto&& field, Ceiling& it) { ULPFUZZ_FIELDS(device, name, per_second); }

void list_fields(auto&& field, WorstInput& it) {
  field("input", AsHexFloat{it.input});
  field("output", AsHexFloat{it.output});
  ULPFUZZ_FIELDS(true_value);
}

void list_fields(auto&& field, Binade& it) { ULPFUZZ_FIELDS(negative, exponent, inputs, max_ulp, mean_ulp); }

void list_fields(auto&& field, Sweep& it) {
  ULPFUZZ_FIELDS(name, target, op, device, dtype, range, status, reason, inputs, excused, over_budget,
                 misrounded, max_ulp, mean_ulp, budget_share, worst, first_bad, histogram, by_exponent,
                 output_hash, seconds);
}

void list_fields(auto&& field, Results& it) { ULPFUZZ_FIELDS(environment, ceilings, rows); }

void list_fields(auto&& field, SweepResults& it) { ULPFUZZ_FIELDS(environment, sweeps); }

struct FieldWriter {
  Json& object;

  void operator()(const char* name, auto&& value) const { object[name] = written(value); }

  static Json written(std::string& value) { return value; }
  static Json written(bool& value) { return value; }
  static Json written(int& value) { return value; }
  static Json written(Index& value) { return value; }
  static Json written(double& value) { return real_to_json(value); }
  static Json written(RowStatus& value) { return name_of(value); }
  static Json written(AsSigned& field) { return real_to_json(field.value); }
  static Json written(AsHexFloat& field) { return fmt::format("{:a}", field.value); }
  static Json written(AsObject& field) {
    return field.json_text.empty() ? Json::object() : Json::parse(field.json_text);
  }
  static Json written(std::vector<Setting<std::string>>& settings) {
    Json json = Json::object();
    for (const auto& [name, value] : settings) json[name] = value;
    return json;
  }
  template <class Item>
  static Json written(std::optional<Item>& entry) {
    return entry ? written(*entry) : Json();
  }
  template <class Item>
  static Json written(std::vector<Item>& entries) {
    Json json = Json::array();
    for (Item& entry : entries) json.push_back(written(entry));
    return json;
  }
  static Json written(auto& record) {
    Json json = Json::object();
    list_fields(FieldWriter{json}, record);
    return json;
  }
};

const Json& list_from(const Json& json) {
  if (!json.is_array()) throw InputError("expected a list in [ ]");
  return json;
}

// Unknown fields are ignored, since a later version may add some.
struct FieldReader {
  const Json& object;

  void operator()(const char* name, auto&& value) const {
    if (!object.contains(name)) throw InputError(fmt::format("the field '{}' is missing", name));
    within(name, [&] { read(object[name], value); });
  }

  static void read(const Json& json, std::string& value) { value = text_from(json); }
  static void read(const Json& json, bool& value) {
    if (!json.is_boolean()) throw InputError("expected true or false");
    value = json.get<bool>();
  }
  static void read(const Json& json, int& value) {
    value = static_cast<int>(integer_from(json, -2000, 2000));
  }
  static void read(const Json& json, Index& value) { value = count_from(json); }
  static void read(const Json& json, double& value) {
    value = real_from(json);
    if (!(value >= 0)) throw InputError(fmt::format("expected a number from 0 up, got {}", value));
  }
  static void read(const Json& json, RowStatus& value) {
    value = parse_spelling(kRowStatuses, "status", text_from(json));
  }
  static void read(const Json& json, AsSigned& field) { field.value = real_from(json); }
  static void read(const Json& json, AsHexFloat& field) { field.value = real_from(json); }
  static void read(const Json& json, AsObject& field) {
    field.json_text = object_from(json).empty() ? "" : compact_text(json);
  }
  static void read(const Json& json, std::vector<Setting<std::string>>& settings) {
    for (const auto& field : object_from(json).items())
      settings.push_back(
          {field.key(), within(quoted_text(field.key()), [&] { return text_from(field.value()); })});
  }
  template <class Item>
  static void read(const Json& json, std::optional<Item>& entry) {
    if (!json.is_null()) read(json, entry.emplace());
  }
  template <class Item>
  static void read(const Json& json, std::vector<Item>& entries) {
    for (const Json& entry : list_from(json))
      within("item " + std::to_string(entries.size() + 1), [&] { read(entry, entries.emplace_back()); });
  }
  static void read(const Json& json, auto& record) { list_fields(FieldReader{object_from(json)}, record); }
};

template <class Record>
Record record_from(const Json& json) {
  Record record;
  FieldReader::read(json, record);
  return record;
}

// Takes a copy because `list_fields` also serves for reading, and so needs a mutable record.
Json record_json(auto record, Json json = Json::object()) {
  list_fields(FieldWriter{json}, record);
  return json;
}

Json file_heading(std::string_view kind) { return {{"format", kFileFormat}, {"kind", kind}}; }

void require_that(bool condition, std::string_view name, std::string_view fault) {
  if (!condition) throw InputError(fmt::format("{} {}", quoted_text(name), fault));
}

void validate_row(const Row& row) {
  require_that(row.status != RowStatus::ok || (row.timing && row.throughput && row.errors), row.name,
               "is ok, but lacks its timing, throughput or errors");
  if (row.timing) {
    require_that(!row.timing->repetitions.empty() && row.timing->seconds > 0 &&
                     std::isfinite(row.timing->seconds) && std::isfinite(row.timing->noise),
                 row.name, "has a timing with no time in it");
  }
  if (row.errors) {
    require_that(row.errors->histogram.size() <= kUlpBins && row.errors->by_row.size() <= kMostRowBuckets,
                 row.name, "has too many bins or buckets");
  }
}

void require_unique_names(const auto& entries) {
  std::set<std::string_view> names;
  for (const auto& entry : entries)
    require_that(names.insert(entry.name).second, entry.name, "is there twice");
}

void require_kind(const Json& json, std::string_view kind) {
  if (json.contains("format")) check_file_format(json);
  if (!json.contains("format") || json.value("kind", Json()) != kind)
    throw InputError(fmt::format("it is not a result file of `ulpfuzz {}`", kind));
}

// One line for each item of a list at the top, which keeps the file small and lets grep and diff work.
std::string result_file_text(const Json& json) {
  std::string text;
  for (const auto& field : json.items()) {
    text += fmt::format("{}\n  \"{}\": ", text.empty() ? "{" : ",", field.key());
    if (!field.value().is_array() || field.value().empty()) {
      text += compact_text(field.value());
      continue;
    }
    const char* before = "[";
    for (const Json& entry : field.value())
      text += fmt::format("{}\n    {}", std::exchange(before, ","), compact_text(entry));
    text += "\n  ]";
  }
  return text + "\n}\n";
}

}  // namespace

std::string_view name_of(RowStatus status) { return spelling_of(kRowStatuses, status); }

bool WorstInput::operator==(const WorstInput& other) const {
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  return same(input, other.input) && same(output, other.output) && true_value == other.true_value;
}

Json to_json(const Row& row) { return record_json(row); }
Json to_json(const Sweep& sweep) { return record_json(sweep); }

Json to_json(const Results& results) {
  Json json = record_json(results, file_heading(kBenchKind));
  json["context"] = results.google_context.empty() ? Json::object() : Json::parse(results.google_context);
  Json& runs = json["benchmarks"] = Json::array();
  for (const std::string& run : results.google_runs) runs.push_back(Json::parse(run));
  return json;
}

Json to_json(const SweepResults& results) { return record_json(results, file_heading(kSweepKind)); }

Row row_from_json(const Json& json) { return record_from<Row>(json); }
Sweep sweep_from_json(const Json& json) { return record_from<Sweep>(json); }

Results results_from_json(const Json& json) {
  require_kind(json, kBenchKind);
  auto results = record_from<Results>(json);
  for (const Row& row : results.rows) validate_row(row);
  require_unique_names(results.rows);
  FieldReader{json}("context", AsObject{results.google_context});
  within("benchmarks", [&] {
    if (!json.contains("benchmarks")) return;
    for (const Json& run : list_from(json["benchmarks"])) results.google_runs.push_back(compact_text(run));
  });
  return results;
}

SweepResults sweep_results_from_json(const Json& json) {
  require_kind(json, kSweepKind);
  auto results = record_from<SweepResults>(json);
  for (const Sweep& sweep : results.sweeps)
    require_that(sweep.histogram.size() <= kUlpBins, sweep.name, "has too many bins");
  require_unique_names(results.sweeps);
  return results;
}

void write_results(const std::filesystem::path& path, const Results& results) {
  write_file_atomically(path, result_file_text(to_json(results)));
}

void write_sweep_results(const std::filesystem::path& path, const SweepResults& results) {
  write_file_atomically(path, result_file_text(to_json(results)));
}

}  // namespace ulpfuzz::bench
