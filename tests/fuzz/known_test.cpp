#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "fuzz/check/subject.hpp"
#include "fuzz/known/new_entry.hpp"
#include "fuzz/known/review.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

constexpr const char* kSplitKernel = "nvjet_sm90_hsh_16x64_64x16_1x1_h_bz_splitK_TNN";

Json tail_finding() {
  Json finding = Json::parse(R"({"target": "other.matmul", "kind": "wrong", "severity": "defect",
    "symptom": "outside-budget", "case": {"target": "other.matmul", "op": "matmul", "dims": {"m": 8, "k": 11528},
    "attributes": {"beta": 0.5}, "options": {"math": "default", "workspace": "4096"}, "operands": {
    "a": {"dtype": "f16", "layout": {"order": "col", "offset": 1}}, "b": null,
    "c": {"dtype": "f32", "layout": "row"}}}})");
  for (const char* kernel : {"void cublasLt::splitKreduce_kernel<32, 16, int>(float const*)", kSplitKernel})
    finding["kernels"].push_back({{"name", kernel}});
  return finding;
}

Json tail_environment(const std::string& version = "13.1.0") {
  return {{"gpu", "NVIDIA H100"}, {"libraries", "nvcc 13.0, cuBLASLt " + version}};
}

Sighting tail_sighting() { return sighting_from_json(tail_finding(), tail_environment()); }

KnownFindings one_entry(const std::string& fields) {
  Json entry{{"target", "other.*"}, {"kind", "wrong"}, {"reason", "why"}};
  entry.update(Json::parse("{" + fields + "}"));
  return parse_known_findings(compact_text({{"known", Json::array({entry})}}));
}

TEST(Known, EachFieldNarrowsAnEntry) {
  const std::pair<const char*, const char*> covering_and_not[] = {
      {R"("target": ["x", "Other.MatMul"])", R"("target": "other")"},
      {R"("kind": ["spike", "wrong"])", R"("kind": "spike")"},
      {R"("severity": "defect")", R"("severity": "hazard")"},
      {R"("symptom": "outside-*")", R"("symptom": "outside-budget-like-*")"},
      {R"("kernel": "nvjet*splitk*")", R"("kernel": "nvjet*badd*")"},
      {R"("dtype": ["bf16", "half"])", R"("dtype": "f32")"},
      {R"("layout": "strided")", R"("layout": "pad")"},
      {R"("dims": {"k": ">= 11,528", "m": 8})", R"("dims": {"k": "> 11528"})"},
      {R"("dims": {"k": "2^13..12k"})", R"("dims": {"k": "..11527"})"},
      {R"("dims": {"m": ["< 2", "<= 8"]})", R"("dims": {"n": ">= 0"})"},
      {R"("attributes": {"beta": "!= 0"})", R"("attributes": {"beta": "-1..0.25"})"},
      {R"("options": {"workspace": 4096})", R"("options": {"math": "tf32"})"},
      {R"("library": "cuBLASLt 13.1.*")", R"("library": "cuBLASLt 13.0*")"},
      {R"("gpu": "*H100*")", R"("gpu": "*A100*")"}};
  for (const auto& [covering, other] : covering_and_not) {
    EXPECT_TRUE(one_entry(covering)[0].fit(tail_sighting()).covers()) << covering;
    EXPECT_FALSE(one_entry(other)[0].fit(tail_sighting()).covers()) << other;
  }
  EXPECT_EQ(review_finding(one_entry(R"("dims": {"k": "16k.."})"), tail_sighting()).near_miss,
            "entry 1 does not cover it: dims.k is 11528");
}

TEST(Known, MistakesAreRefusedByName) {
  const std::pair<const char*, const char*> mistakes[] = {
      {R"("symptm": "x")", "entry 1: unknown field 'symptm'; did you mean 'symptom'?"},
      {R"("kind": "wrnog")", "did you mean 'wrong'?"},
      {R"("dtype": "f17")", "dtype: unknown"},
      {R"("layout": "stride")", "did you mean 'strided'?"},
      {R"("reason": " ")", "it needs a reason"},
      {R"("kernel": [])", "kernel: the list is empty"},
      {R"("kernel": "")", "kernel: it is empty"},
      {R"("dims": {"k": "9..2"})", "the range '9..2' is empty"},
      {R"("dims": {"k": ".."})", "dims: 'k': "},
      {R"("dims": 4)", "dims: expected an object"}};
  for (const auto& [fields, message] : mistakes) {
    const std::string text = fields;
    EXPECT_THAT([&] { one_entry(text); }, testing::ThrowsMessage<InputError>(HasSubstr(message)));
  }
  for (const char* text :
       {"[]", "{}", R"({"knwon": []})", R"({"known": {}})", R"({"format": 2, "known": []})",
        R"({"known": [{"kind": "wrong", "reason": "r"}]})", R"({"known": [{"target": "*", "reason": "r"}]})"})
    EXPECT_THROW(parse_known_findings(text), InputError) << text;
}

TEST(Known, AnotherBugIsNotHiddenByWhatItsFirstCaseHadByChance) {
  Sighting sighting = tail_sighting();
  Culprit& culprit = sighting.culprits[0];
  culprit.minimized = culprit.found;
  culprit.minimized->numbers["dims.k"] = 2;
  EXPECT_EQ(one_entry(R"("dims": {"k": "8k.."})")[0].fit(sighting).miss, "dims.k is 2 once it is minimised");
}

TEST(Known, AnEntryCoversItsTargetAsAStageOfAPipeline) {
  Json finding = tail_finding();
  finding["stage"] = tail_finding();
  finding["case"]["target"] = "pipeline.cuda.mlp";
  const Sighting sighting = sighting_from_json(finding, nullptr);
  EXPECT_TRUE(one_entry("")[0].fit(sighting).covers());
  EXPECT_TRUE(one_entry(R"("target": "pipeline.*")")[0].fit(sighting).covers());
}

TEST(Known, ANewEntryIsNarrowedToWhatItsBugNeeds) {
  Sighting sighting = tail_sighting();
  sighting.culprits[0].minimized = sighting.culprits[0].found;
  sighting.needs = {{{"m", 8}, {"k", 11528}}, {"dtype", "offset", "attribute beta", "option math=default"}};
  sighting.summary = "two\nlines";
  const std::string reason = "\"caf\xc3\xa9\" ] // */\n#";
  const std::string text = with_entries_added("", entry_text(sighting, reason));
  EXPECT_EQ(parse_json(text)["known"][0].dump(),
            R"({"target":"other.matmul","kind":"wrong","severity":"defect","symptom":"outside-budget",)"
            R"("kernel":"*nvjet_sm*_hsh_*x*_*x*_*x*_h_bz_splitK_TNN*","dtype":"*f16","layout":"offset",)"
            R"("dims":{"k":">= 2048"},"attributes":{"beta":"!= 0"},"options":{"math":"default"},"reason":)" +
                compact_text(reason) + "}");
  EXPECT_TRUE(parse_known_findings(text)[0].fit(sighting).covers());
}

TEST(Known, AnAttributeOfAUsersOpMustDifferFromItsRecordedDefault) {
  Sighting sighting = sighting_from_json(parse_json(R"({
    "kind": "wrong", "severity": "defect", "symptom": "outside-budget", "defaults": {"gain": 1, "shift": 0},
    "case": {"target": "k.mine", "op": "scaled", "attributes": {"gain": 3, "shift": 1}}})"),
                                         Json());
  sighting.culprits[0].minimized = sighting.culprits[0].found;
  sighting.needs.settings = {"attribute gain"};
  const std::string text = with_entries_added("", entry_text(sighting, "why"));
  EXPECT_EQ(parse_json(text)["known"][0]["attributes"].dump(), R"({"gain":"!= 1"})");
}

TEST(Known, AddingKeepsEveryByteOfTheFile) {
  const std::string entry = R"({"target": "a]", "kind": ["hang"], "reason": "\"]"})";
  const std::string added = "    " + entry + ",\n";
  const std::pair<std::string, std::string> before_and_after[] = {
      {R"({"known": []} // ])", "{\"known\": [\n" + added + "  ]} // ]"},
      {"{\"known\": [" + entry + " # ]\n ], /* ] */ \"format\": 1}",
       "{\"known\": [" + entry + ", # ]\n" + added + " ], /* ] */ \"format\": 1}"},
      {"\xef\xbb\xbf{\"known\": [" + entry + ",\r\n]}\r\n",
       "\xef\xbb\xbf{\"known\": [" + entry + ",\r\n    " + entry + ",\r\n]}\r\n"}};
  for (const auto& [before, after] : before_and_after) EXPECT_EQ(with_entries_added(before, added), after);

  const auto utf16 = [](const std::string& ascii) {
    std::string bytes = "\xff\xfe";
    for (const char letter : ascii) bytes += {letter, '\0'};
    return bytes;
  };
  EXPECT_EQ(with_entries_added(utf16(before_and_after[1].first), added), utf16(before_and_after[1].second));
}

StoredRun quiet_run(Index cases, const std::string& version = "13.1.0") {
  StoredRun run;
  run.summary.targets["other.matmul"] = {
      .tally = {.cases = cases, .accuracy = {.elements = cases}},
      .coverage = {.dtypes = {{"f16", cases}}},
      .environment = std::make_shared<const Json>(tail_environment(version))};
  return run;
}

StoredRun run_with_tail(const std::string& version) {
  StoredRun run = quiet_run(5000, version);
  run.summary.findings.push_back({.target = "other.matmul",
                                  .symptom = "outside-budget",
                                  .file = version + ".json",
                                  .evidence = std::make_shared<const Json>(tail_finding())});
  return run;
}

TEST(Known, AnEntryHasGoneOnlyIfTheSearchShouldHaveMetIt) {
  const auto status = [](const std::string& fields, const std::vector<StoredRun>& runs) {
    return review_runs(one_entry(fields), runs).entries.at(0).status;
  };
  EXPECT_EQ(status("", {run_with_tail("13.1.0")}), EntryStatus::seen);
  EXPECT_EQ(status("", {quiet_run(1000)}), EntryStatus::gone);
  EXPECT_EQ(status("", {quiet_run(999)}), EntryStatus::unsure);
  EXPECT_EQ(status("", {quiet_run(500), quiet_run(500)}), EntryStatus::gone);
  EXPECT_EQ(status(R"("one_in": 1100)", {quiet_run(10'000)}), EntryStatus::unsure);
  EXPECT_EQ(status(R"("dtype": "bf16")", {quiet_run(5000)}), EntryStatus::unsure);
  EXPECT_EQ(status(R"("target": ["other.matmul", "libm.exp"])", {quiet_run(5000)}), EntryStatus::unsure);
  EXPECT_EQ(status(R"("kernel": "*badd*")", {run_with_tail("13.1.0")}), EntryStatus::unsure);
  EXPECT_EQ(status(R"("target": "libm.exp")", {quiet_run(5000)}), EntryStatus::not_searched);
  EXPECT_EQ(status(R"("library": "* 13.1.*")", {quiet_run(5000, "14.0.0")}), EntryStatus::not_searched);

  std::vector<StoredRun> spoilt(3, quiet_run(5000));
  spoilt[0].summary.targets["other.matmul"].dropped = true;
  spoilt[1].summary.targets["other.matmul"].tally.accuracy.undecided = 5000;
  spoilt[2].summary.unconfirmed = {"other.matmul.wrong.outside-budget"};
  for (const StoredRun& run : spoilt) EXPECT_EQ(status("", {run}), EntryStatus::unsure);
}

TEST(Known, OneMachinesLibraryDoesNotExcuseAnothers) {
  const KnownFindings known = one_entry(R"("library": "* 13.1.*")");
  const Review review = review_runs(known, std::vector{run_with_tail("13.1.0"), run_with_tail("14.0.0")});
  ASSERT_EQ(review.count_new(Severity::defect), 1);
  EXPECT_EQ(review.findings.at(1).near_miss,
            "entry 1 does not cover it: library is 'nvcc 13.0, cuBLASLt 14.0.0'");
}

TEST(Known, EachLibraryFaultHasItsEntry) {
  if (targets_in("cudnn").empty() || targets_in("cublas").empty()) GTEST_SKIP() << "no cuBLAS or no cuDNN";
  const KnownFindings known = read_known_findings(corpus_folder() / "known-library-faults.jsonc");
  std::set<Index> used;
  for (const auto& file : std::filesystem::directory_iterator(corpus_folder() / "libraries")) {
    Sighting sighting = read_sighting(file.path());
    CaseFacts& facts = sighting.culprits[0].found;
    facts.words["library"] = {"cuDNN 9.14.0"};
    const KnownFinding* entry = find_known(known, sighting);
    ASSERT_NE(entry, nullptr) << file.path();
    used.insert(entry->number);
  }
  EXPECT_EQ(used.size(), known.size());
  for (const KnownFinding& entry : known) {
    for (const std::string& target : entry.targets) {
      if (target.starts_with("torch.")) continue;  // python/tests/test_torch.py has those
      EXPECT_NO_THROW(find_target(target)) << target;
    }
  }
}

}  // namespace
}  // namespace ulpfuzz::test
