// An accepted bug must not hide another that has its symptom.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/examples.hpp"
#include "tests/support/small_relu.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

class KnownHits : public testing::Test {
 protected:
  Ran ulpfuzz(const std::string& arguments) const { return with_own_cache(scratch, "ulpfuzz " + arguments); }

  // Of a relu that adds `error` to its last column.
  Ran search(const std::string& error, const std::string& arguments) const {
    scratch.write(
        "k.c", small_relu_in_c("if (i % cols == cols - 1 && (" + error + ") != 0) out[i] += " + error + ";"));
    return ulpfuzz("fuzz k.c --runs 2000 --lanes 1 --giant-share 0 --minimize-share 0 " + arguments);
  }

  Scratch scratch;
};

TEST_F(KnownHits, AnAcceptedBugHidesNoOtherSizeErrorOrRate) {
  const std::string accepted = "cols == 17";
  ASSERT_EQ(search(accepted, "--seed 1 --out old").status, 1);
  ASSERT_EQ(ulpfuzz("accept old --known known.jsonc --reason rare").status, 0);
  const Ran same = search(accepted, "--seed 2 --out same --known known.jsonc");
  EXPECT_EQ(same.status, 0) << same.out;
  EXPECT_THAT(same.out, HasSubstr("known: rare"));
  EXPECT_EQ(ulpfuzz("compare old same").status, 0);

  const std::tuple<std::string, const char*, const char*> new_bugs[] = {
      {"gross", "(cols == 17) + 100 * (cols >= 2)", "does not cover"},
      {"larger", "100 * (cols == 17)", "error.absolute is 10"},
      {"wider", "cols >= 2", "does not cover"}};
  for (const auto& [name, error, why] : new_bugs) {
    SCOPED_TRACE(name);
    const Ran ran = search(error, "--seed 2 --known known.jsonc --out " + name);
    EXPECT_EQ(ran.status, 1);
    EXPECT_THAT(ran.out, HasSubstr(why));
    EXPECT_EQ(ulpfuzz("replay --known known.jsonc " + name).status, 1);
  }
}

TEST_F(KnownHits, AFindingThatIsNewByItsRateAloneIsNewInAReplayToo) {
  const auto allow = [&](const std::string& rate) {
    scratch.write(
        "known.jsonc",
        R"({"known": [{"target": "k.relu", "kind": "wrong", "reason": "rare", "max_rate": )" + rate + "}]}");
  };
  allow("0.05");
  ASSERT_EQ(search("cols >= 2", "--seed 1 --out run --known known.jsonc").status, 1);
  const Ran replayed = ulpfuzz("replay run --known known.jsonc");
  EXPECT_EQ(replayed.status, 1);
  EXPECT_THAT(replayed.out, HasSubstr("over the ceiling of 5%"));
  allow("1");
  EXPECT_EQ(ulpfuzz("replay run --known known.jsonc").status, 0);
}

// The campaigns know of no entry, so the two bugs are one finding, whose own case is the accepted bug's.
TEST_F(KnownHits, TheStoredHitsOfAFindingAreHeldAgainstTheEntriesLater) {
  for (const std::string folder : {"old", "new"})
    scratch.write(folder + "/corpus/first.json", R"({"target": "k.relu", "dims": {"rows": 2, "cols": 17}})");
  ASSERT_EQ(search("cols == 17", "--seed 1 --out old").status, 1);
  ASSERT_EQ(ulpfuzz("accept old --known known.jsonc --reason rare").status, 0);
  ASSERT_EQ(search("(cols == 17) + 100 * (cols == 16)", "--seed 2 --out new").status, 1);

  const Ran merged = ulpfuzz("merge new --out merged --known known.jsonc");
  EXPECT_EQ(merged.status, 1);
  EXPECT_THAT(merged.out, HasSubstr("does not cover its hit"));
  EXPECT_EQ(ulpfuzz("replay new --known known.jsonc").status, 1);
  const Ran compared = ulpfuzz("compare old new --json");
  EXPECT_EQ(compared.status, 1);
  EXPECT_EQ(compared.json().at("findings").at(0).at("change"), "worse");
  EXPECT_EQ(ulpfuzz("compare new old").status, 0);

  ASSERT_EQ(ulpfuzz("accept new --known known.jsonc --reason both").status, 0);
  EXPECT_EQ(ulpfuzz("merge new --out merged --known known.jsonc").status, 0);
}

}  // namespace
}  // namespace ulpfuzz::test
