#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "core/recipe_catalog.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

using test::parse_case;
using testing::HasSubstr, testing::ThrowsMessage;

constexpr std::string_view kClean = R"({
  "target": "cpu.matmul",
  "dims": {"m": 1000, "k": 3},
  "operands": {"a": {"values": {"recipe": "wide", "spread": 4}}}
})";

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  for (std::size_t at = 0; (at = result.find(from, at)) != std::string::npos; at += to.size())
    result.replace(at, from.size(), to);
  return result;
}

void expect_refused(const std::string& fields, const std::string& cause) {
  EXPECT_THAT([&] { parse_case(R"({"target": "cpu.matmul", )" + fields + "}"); },
              ThrowsMessage<InputError>(HasSubstr(cause)))
      << fields;
}

TEST(CaseFile, WhatIsLeftOutHasADefault) {
  const Case test_case = parse_case(kClean);
  EXPECT_EQ(test_case.dim("m"), 1000);
  EXPECT_EQ(test_case.dim("batch"), 1);
  EXPECT_EQ(test_case.attribute("alpha"), 1);
  EXPECT_EQ(test_case.operand("a").recipe.spread, 4);
  EXPECT_EQ(test_case.operand("b").recipe.kind, RecipeKind::normal);
}

TEST(CaseFile, ReadsTheSameHoweverItWasSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : kClean) utf16 += {letter, '\0'};
  const std::string forms[] = {"\xef\xbb\xbf" + std::string(kClean),
                               utf16,
                               replaced(kClean, "\n", "\r\n"),
                               replaced(kClean, "\n", " // a \"remark\", {\r"),
                               replaced(kClean, "\n", " # a remark\n"),
                               replaced(kClean, ": ", ": /* a\n remark */ "),
                               replaced(kClean, "  ", "\xc2\xa0\t"),
                               replaced(kClean, "}", ",}"),
                               replaced(kClean, "1000", "1e3"),
                               replaced(kClean, "1000", "\"1k\""),
                               replaced(replaced(kClean, "dims", "Dims"), "cpu.matmul", "CPU.Matmul")};
  for (const std::string& form : forms) EXPECT_EQ(parse_case(form), parse_case(kClean)) << form;
}

TEST(CaseFile, Utf16KeepsEveryCharacter) {
  const auto read = [](std::u16string_view text) {
    return parse_json({reinterpret_cast<const char*>(text.data()), 2 * text.size()});
  };
  EXPECT_EQ(read(u"\ufeff\u00a0\"\u00e9 \u2264 \U0001f600\""), "\u00e9 \u2264 \U0001f600");
  EXPECT_THROW(read(u"\ufeff\"\xd83d.\""), InputError);
}

TEST(CaseFile, CommentMarksInsideAStringAreText) {
  EXPECT_EQ(parse_json(R"({"a": "// \" # /*,]"})")["a"], "// \" # /*,]");
}

TEST(CaseFile, ListedValuesAndOverridesSetElements) {
  const test::HostRun run(parse_case(R"({"target": "libm.exp", "dims": {"rows": 2, "cols": 2}, "operands":
      {"x": {"layout": "col", "values": [[1, "0x1p1"], ["-inf", 4]], "overrides": [{"at": [1, 1], "value": 9}]}}})"));
  std::vector<double> values(4);
  run.input("x").read(0, values);
  EXPECT_THAT(values, testing::ElementsAre(1, 2, -INFINITY, 9));
  EXPECT_EQ(parse_case(readable_text(to_json(run.test_case))), run.test_case);
}

TEST(CaseFile, ReadsNaNAndInfinityAsPythonWritesThem) {
  const Case test_case = parse_case(R"({"target": "libm.exp", "dims": {"rows": 1, "cols": 3}, "note": "NaN",
                                   "operands": {"x": {"values": [NaN, -Infinity, Infinity]}}})");
  EXPECT_THAT(test_case.operand("x").literal, testing::ElementsAre(testing::IsNan(), -INFINITY, INFINITY));
}

TEST(CaseFile, NegativeZeroSurvives) {
  const Case test_case = parse_case(R"({"target": "libm.exp", "values": -0.0})");
  EXPECT_TRUE(std::signbit(value_of(parse_case(compact_text(to_json(test_case))).operand("x").recipe)));
}

TEST(CaseFile, AnUnknownNameGetsTheNearestOne) {
  expect_refused(R"("dimz": {})", "unknown field 'dimz'; did you mean 'dims'?");
  expect_refused(R"("dims": {"bach": 2})", "dims: unknown dim 'bach'; did you mean 'batch'?");
  expect_refused(R"("operands": {"a": {"layout": {"padd": 1}}})",
                 "operands: a: layout: unknown layout field 'padd'; did you mean 'pad'?");
  expect_refused(R"("values": "unifrom")", "did you mean 'uniform'?");
  expect_refused(R"("dtype": "flaot16")", "did you mean 'float16'?");
  EXPECT_THAT([] { parse_case(R"({"traget": "cpu.matmul"})"); },
              ThrowsMessage<InputError>(HasSubstr("did you mean 'target'?")));
}

TEST(CaseFile, AMistakeIsNamed) {
  expect_refused(R"("dims": {"m": -1})", "m: '-1' is negative");
  expect_refused(R"("dims": {"m": 2.5})", "not a whole number");
  expect_refused(R"("dims": [1])", "expected an object");
  expect_refused(R"("dims": {"m": 1, "M": 2})", "given twice");
  expect_refused(R"("op": "exp")", "computes matmul");
  expect_refused(R"("format": 2)", "upgrade ulpfuzz");
  expect_refused(R"("attributes": {"alpha": "nan"})", "must be finite");
  expect_refused(R"("operands": {"a": null})", "not optional");
  expect_refused(R"("operands": {"c": {"layout": {"broadcast": 1}}})", "an output cannot be broadcast");
  expect_refused(R"("operands": {"a": {"values": [1, 2]}})",
                 "2 values given, but shape [1, 64, 64] has 4,096");
  expect_refused(R"("operands": {"a": {"values": [[1, 2], [3]]}})", "differ in length");
  expect_refused(R"("operands": {"a": {"overrides": [{"at": [0, 64, 0], "value": 1}]}})", "outside shape");
  expect_refused("\n\"seed\": 1 2", "line 2");
}

TEST(CaseFile, InputPastALimitIsRefused) {
  expect_refused(R"("dims": {"m": "2^41"})", "outside the limits");
  expect_refused(R"("dims": {"m": "1M", "n": "1M", "k": "1M"})", "over the limit of 2^42");
  expect_refused(R"("dims": {"batch": "2^40", "m": "2^40", "n": 0, "k": 0})", "over the limit");
  expect_refused(R"("dims": {"m": "2^40", "n": 1, "k": 1})", "of host memory");
  expect_refused(R"("layout": {"pad": "2^40"})", "of host memory");
  expect_refused(R"("note": )" + std::string(1'000'000, '['), "nesting is over the limit");
  std::string fields = R"("note": {"a": 0)";
  for (int i = 0; i < 1000; ++i) fields += ", \"" + std::to_string(i) + "\": 0";
  expect_refused(fields + "}", "over the limit of 256 fields");
}

}  // namespace
}  // namespace ulpfuzz
