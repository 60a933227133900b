// Reads and writes both kinds of result file. Each struct lists its fields once, for either direction.
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "bench/results/sweep_results.hpp"
#include "core/files.hpp"
#include "core/json_fields.hpp"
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

RowStatus parse_row_status(std::string_view text) { return parse_spelling(kRowStatuses, "status", text); }

Json hex_float(double value) { return fmt::format("{:a}", value); }

// Some objects are kept as text.
Json object_in(const std::string& text) { return text.empty() ? Json::object() : Json::parse(text); }
std::string text_of_object(const Json& json) { return object_from(json).empty() ? "" : compact_text(json); }

}  // namespace

void list_fields(auto&& field, Environment& it) { ULPFUZZ_MEMBERS(date, host, facts); }

void list_fields(auto&& field, Problem& it) { ULPFUZZ_MEMBERS(kind, severity, summary); }

void list_fields(auto&& field, Timing& it) {
  ULPFUZZ_MEMBERS(seconds, noise, throttled, iterations, repetitions);
}

void list_fields(auto&& field, Throughput& it) {
  field("flops_per_second", it.flops);
  field("bytes_per_second", it.bytes);
  ULPFUZZ_MEMBERS(ceiling_share, ceiling);
}

void list_fields(auto&& field, RowBucket& it) {
  ULPFUZZ_MEMBERS(first_row, max_ulp, budget_share, bad_elements);
}

void list_fields(auto&& field, ErrorFigures& it) {
  ULPFUZZ_MEMBERS(elements, undecided, max_ulp, p99_ulp, mean_ulp);
  field("bias_ulp", it.bias_ulp, real_from);
  ULPFUZZ_MEMBERS(budget_share, histogram, row_dim, rows, by_row);
}

void list_fields(auto&& field, Row& it) {
  ULPFUZZ_MEMBERS(name, target, op, device, shape, dims, dtype, options);
  field.named("status", it.status, parse_row_status);
  ULPFUZZ_MEMBERS(reason, problems, kernels, timing, throughput, errors, repeatable, promises_to_repeat,
                  input_hash, output_hash);
  field.converted("case", it.case_text, object_in, text_of_object);
}

void list_fields(auto&& field, Ceiling& it) { ULPFUZZ_MEMBERS(device, name, per_second); }

void list_fields(auto&& field, WorstInput& it) {
  field.converted("input", it.input, hex_float, real_from);
  field.converted("output", it.output, hex_float, real_from);
  ULPFUZZ_MEMBERS(true_value);
}

void list_fields(auto&& field, Binade& it) {
  ULPFUZZ_MEMBERS(negative);
  field("exponent", it.exponent,
        [](const Json& json) { return static_cast<int>(integer_from(json, -2000, 2000)); });
  ULPFUZZ_MEMBERS(inputs, max_ulp, mean_ulp);
}

void list_fields(auto&& field, Sweep& it) {
  ULPFUZZ_MEMBERS(name, target, op, device, dtype, range);
  field.named("status", it.status, parse_row_status);
  ULPFUZZ_MEMBERS(reason, inputs, excused, over_budget, misrounded, max_ulp, mean_ulp, budget_share, worst,
                  first_bad, histogram, by_exponent, output_hash, seconds);
}

void list_fields(auto&& field, Results& it) { ULPFUZZ_MEMBERS(environment, ceilings, rows); }

void list_fields(auto&& field, SweepResults& it) { ULPFUZZ_MEMBERS(environment, sweeps); }

namespace {

Json file_json(std::string_view kind, const auto& results) {
  Json json{{"format", kFileFormat}, {"kind", kind}};
  json.update(FieldWriter::object_of(results));
  return json;
}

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

Json to_json(const Row& row) { return FieldWriter::object_of(row); }
Json to_json(const Sweep& sweep) { return FieldWriter::object_of(sweep); }

Json to_json(const Results& results) {
  Json json = file_json(kBenchKind, results);
  json["context"] = object_in(results.google_context);
  Json& runs = json["benchmarks"] = Json::array();
  for (const std::string& run : results.google_runs) runs.push_back(Json::parse(run));
  return json;
}

Json to_json(const SweepResults& results) { return file_json(kSweepKind, results); }

Row row_from_json(const Json& json) { return record_from<Row, JsonOrigin::measurements>(json); }
Sweep sweep_from_json(const Json& json) { return record_from<Sweep, JsonOrigin::measurements>(json); }

Results results_from_json(const Json& json) {
  require_kind(json, kBenchKind);
  auto results = record_from<Results, JsonOrigin::measurements>(json);
  for (const Row& row : results.rows) validate_row(row);
  require_unique_names(results.rows);
  FieldReader{json, JsonOrigin::measurements}("context", results.google_context, text_of_object);
  FieldReader{json}.each("benchmarks",
                         [&](const Json& run) { results.google_runs.push_back(compact_text(run)); });
  return results;
}

SweepResults sweep_results_from_json(const Json& json) {
  require_kind(json, kSweepKind);
  auto results = record_from<SweepResults, JsonOrigin::measurements>(json);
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
