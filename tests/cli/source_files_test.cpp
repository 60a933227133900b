// Compiling, keeping and loading users' files. They are in C, which compiles at once.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "check/compile/build_cache.hpp"
#include "check/compile/compiler_flags.hpp"
#include "check/compile/trial_load.hpp"
#include "core/files.hpp"
#include "tests/support/campaigns.hpp"
#include "tests/support/examples.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

// A relu that is wrong unless FLOOR is 0.
constexpr std::string_view kReluInC = R"(
#include <ulpfuzz/plugin.h>
#ifndef ABI
#define ABI ULPFUZZ_ABI_VERSION
#endif
static int prepare(const void* self, const ulpfuzz_call* call, ulpfuzz_prepared* out, ulpfuzz_message* why) { return 0; }
static int run(void* plan, const ulpfuzz_call* call, ulpfuzz_message* why) {
  const float* x = call->operands[0]->data;
  float* out = call->operands[1]->data;
  for (long i = 0; i < call->operands[0]->shape[0] * call->operands[0]->shape[1]; ++i) out[i] = x[i] < 0 ? FLOOR : x[i];
  return 0;
}
const ulpfuzz_module* ulpfuzz_module_entry(uint32_t version, ulpfuzz_message* why) {
  static const char* const dtypes[] = {"f32", 0};
  static const ulpfuzz_target relu = {sizeof relu, .name = "relu", .op = "relu", .dtypes = dtypes, .prepare = prepare, .run = run};
  static const ulpfuzz_target* const targets[] = {&relu, 0};
  static const ulpfuzz_module module = {sizeof module, ABI, targets};
  return &module;
}
int main(void) { return 9; }
)";

class SourceFiles : public testing::Test {
 protected:
  Ran run(const std::string& command) const { return with_own_cache(scratch, command); }

  void write_relu(const std::string& name, const std::string& start = "#define FLOOR 0\n") const {
    scratch.write(name, start + std::string(kReluInC));
  }

  void expect_refused(const std::string& command, int status, const std::string& cause) const {
    const Ran ran = run(command);
    EXPECT_EQ(ran.status, status) << command << "\n" << ran.err;
    EXPECT_THAT(ran.err, HasSubstr(cause));
  }

  Scratch scratch;
};

TEST_F(SourceFiles, ASeedGivesTheSameCasesWhereverTheFileLies) {
  const auto search = [&](const std::string& folder) {
    write_relu(folder + "/k.c");
    const Ran ran =
        run("cd " + folder + " && ulpfuzz fuzz k.c --seed 1 --runs 400 --dims rows=:64,cols=:64 --json");
    return ran.json().at("elements");
  };
  EXPECT_EQ(search("here"), search("another-checkout"));
}

TEST_F(SourceFiles, AreCompiledAgainOnlyAfterAChange) {
  write_relu("k.c", "#include \"floor.h\"\n");
  const auto check = [&](const std::string& flags = "") {
    const Ran ran = run("ulpfuzz check k.c " + flags);
    return std::pair(ran.status, ran.err.find("Compiling") != std::string::npos);
  };
  scratch.write("floor.h", "#define FLOOR 0\n");
  EXPECT_EQ(check(), std::pair(0, true));
  EXPECT_EQ(check(), std::pair(0, false));
  EXPECT_EQ(check("--compiler-flags=-O1"), std::pair(0, true));
  scratch.write("floor.h", "#define FLOOR 1\n");
  EXPECT_EQ(check(), std::pair(1, true));
  scratch.write("floor.h", "#define FLOOR 0\n");
  EXPECT_EQ(check(), std::pair(0, false));
}

TEST_F(SourceFiles, AreNotResumedAfterASharedLibraryChanges) {
  write_relu("k.c", "// ulpfuzz-flags: -Llib -lfloor\nfloat least(void);\n#define FLOOR least()\n");
  const auto search_with = [&](const std::string& floor) {
    scratch.write("lib/floor.c", "float least(void) { return " + floor + "; }\n");
    const Ran ran =
        run("cc -shared -fPIC lib/floor.c -o lib/libfloor.so && LD_LIBRARY_PATH=$PWD/lib ulpfuzz fuzz k.c "
            "--seed 1 "
            "--runs 60 --dims rows=1:4,cols=1:4 --stop-at-defect; status=$?; "
            "sed -i s/finished/interrupted/ ulpfuzz-out/summary-1.json; exit $status");
    return std::pair(ran.status, ran.err.find("Resuming") != std::string::npos);
  };
  EXPECT_EQ(search_with("1"), std::pair(1, false));
  EXPECT_EQ(search_with("1"), std::pair(1, true));
  EXPECT_EQ(search_with("0"), std::pair(0, false));
}

TEST_F(SourceFiles, AreLinkedAgainWhenAStaticLibraryChanges) {
  write_relu("k.c", "// ulpfuzz-flags: -Llib -lfloor\nfloat least(void);\n#define FLOOR least()\n");
  const auto status_with = [&](const std::string& floor) {
    scratch.write("lib/floor.c", "float least(void) { return " + floor + "; }\n");
    return run("(cd lib && cc -fPIC -c floor.c && ar rcs libfloor.a floor.o) && ulpfuzz check k.c").status;
  };
  EXPECT_EQ(status_with("0"), 0);
  EXPECT_EQ(status_with("1"), 1);
}

TEST_F(SourceFiles, OneWithAnotherEndingIsNotTakenForAMistypedName) {
  write_relu("k.C");
  for (const std::string command : {"fuzz k.C", "check k.C::relu"}) {
    const Ran ran = run("ulpfuzz " + command);
    EXPECT_EQ(ran.status, 2);
    EXPECT_THAT(ran.err, HasSubstr("ends in one of .c, "));
  }
}

TEST_F(SourceFiles, ManyCommandsShareOneCache) {
  write_relu("k.c");
  EXPECT_EQ(run("seq 4 | xargs -P 4 -I @ ulpfuzz list k.c >/dev/null && ls cache/modules | wc -l").out,
            "1\n");
  EXPECT_EQ(run("CC='env cc' ulpfuzz list k.c").status, 0);
  const Ran homeless = scratch.shell(
      "ULPFUZZ_CACHE= XDG_CACHE_HOME= HOME=$PWD/k.c TMPDIR=$PWD ulpfuzz list k.c >/dev/null && stat -c %a "
      "ulpfuzz-cache-*");
  EXPECT_EQ(homeless.out, "700\n") << homeless.err;
}

TEST_F(SourceFiles, TheCacheDropsOnlyOldEntriesThatNobodyHolds) {
  const CacheEntry held = CacheDraft(scratch.path()).publish("held");
  for (const char* name : {"old", "new"}) CacheDraft(scratch.path()).publish(name);
  ASSERT_EQ(scratch.shell("mkdir other && touch -d '1 hour ago' held/* old/* other").status, 0);
  trim_build_cache(scratch.path(), 1);
  EXPECT_EQ(scratch.shell("ls").out, "held\nnew\nother\n");
}

TEST_F(SourceFiles, ARunKeepsItsBuildAndIsResumedOnlyWithIt) {
  // The file goes as soon as the supervisor has compiled it, before any worker starts.
  const std::string start =
      "#include <stdio.h>\n__attribute__((constructor)) static void go(void) { remove(\"k.c\"); "
      "puts(\"hello\"); }\n";
  write_relu("k.c", start + "#define FLOOR 0\n");
  const Ran search = run("ulpfuzz fuzz k.c --runs 40 --json");
  EXPECT_EQ(search.status, 0) << search.err;
  EXPECT_EQ(search.json().at("cases"), 40);

  const auto request_with = [&](const std::string& floor) {
    write_relu("k.c", "#define FLOOR " + floor + "\n");
    return run("rm -rf run; ulpfuzz fuzz k.c --runs 1 --out run >/dev/null; cat run/summary-*.json")
        .json()
        .at("request");
  };
  const Json first = request_with("0");
  EXPECT_NE(request_with("(0)"), first);
  EXPECT_EQ(request_with("0"), first);
}

TEST_F(SourceFiles, AddedFlagsDoNotMakeOneBuildStandInForAnother) {
  write_relu("k.c", "");
  for (const auto& [name, floor] : {std::pair("a", "0"), {"b", "0"}, {"c", "1"}}) {
    const Json source{{"file", (scratch.path() / "k.c").string()},
                      {"flags", {std::string("-DFLOOR=") + floor}}};
    scratch.write(std::string(name) + ".json", Json{{"target", "k.relu"}, {"source", source}}.dump());
  }
  EXPECT_EQ(run("ulpfuzz replay a.json b.json --compiler-flags=-g").status, 0);
  expect_refused("ulpfuzz replay a.json c.json --compiler-flags=-g", 2, "is a target of both");
}

TEST_F(SourceFiles, AReproCarriesTheFileItsHeadersAndItsFlags) {
  const std::string folder = "it's \"$(touch ran)\", `touch ran`/";
  write_relu(
      folder + "src/my k.c",
      "\xef\xbb\xbf// ulpfuzz-flags: -I../inc helper.c '-DTEXT=\"a; b\\n\"'\r\n#include <floor.h>\r\n");
  scratch.write(folder + "inc/floor.h",
                "#include \"../one.h\"\n#define FLOOR (one() * (int)sizeof TEXT * SIGN)\n");
  scratch.write(folder + "one.h", "int one(void);\n");
  scratch.write(folder + "src/helper.c", "int one(void) { return 1; }\n");
  scratch.write("more/sign.h", "#define SIGN -1\n");
  const Ran found = run(
      "ulpfuzz check --dims rows=1,cols=1 --values -1 --out found --compiler-flags '-include more/sign.h' " +
      shell_word(folder + "src/my k.c"));
  ASSERT_EQ(found.status, 1) << found.err;
  scratch.write("more/mend.h", "#ifdef SIGN\n#undef SIGN\n#define SIGN 0\n#endif\n");
  EXPECT_THAT(run("ulpfuzz replay found --compiler-flags '-include more/mend.h'").out, HasSubstr("fixed: "));
  const Ran ran = run(
      "mkdir elsewhere && cd elsewhere && ulpfuzz minimize --json --out ../small ../found/findings/*.json");
  ASSERT_EQ(ran.status, 1) << ran.err;
  expect_working_repros(ran.json());

  ASSERT_EQ(scratch.shell("rm -r it* more cache && mv small/repros/* moved").status, 0);
  const Ran repro = scratch.run_repro("moved/repro.cpp");
  EXPECT_EQ(repro.status, 1) << repro.err;
  EXPECT_THAT(repro.out, HasSubstr("got -6, expected 0"));
  EXPECT_EQ(scratch.shell("find . -name ran").out, "");
}

TEST_F(SourceFiles, AFaultOfTheFileIsNamed) {
  const std::string on_load =
      "#include <stdio.h>\n#include <stdlib.h>\n#define FLOOR 0\n__attribute__((constructor)) static void "
      "first(void) ";
  const std::pair<std::string, std::string> faults[] = {
      {"#define FLOOR 0\nint broken = ;\n", (scratch.path() / "k.c:2:14: error").string()},
      {"#include \"gone.h\"\n", (scratch.path() / "k.c:1:10: fatal error: gone.h").string()},
      {"// ulpfuzz-flags: -DFLOOR='0\n", "line 1: ulpfuzz-flags: a ' is never closed"},
      {"// ulpfuzz-flags: -o k\n", "leave out the flag '-o'"},
      {"\xff\xfe", "save it as UTF-8"},
      {"int nowhere(void);\n#define FLOOR nowhere()\n", "undefined reference to `nowhere'"},
      {"#define FLOOR 0\n#define ulpfuzz_module_entry other\n", "it has no targets"},
      {"#define FLOOR 0\n#define ABI 99\n", "built for plug-in ABI 99"},
      {on_load + "{ abort(); }\n", "while it is loaded, the process dies of SIGABRT"},
      {on_load + "{ puts(\"no licence\"); exit(0); }\n", "It printed:\nno licence"}};
  for (const auto& [start, cause] : faults) {
    write_relu("k.c", start);
    expect_refused("ulpfuzz fuzz k.c", 2, cause);
  }
}

TEST_F(SourceFiles, AFaultOfABuiltModuleIsNamed) {
  scratch.write("text.so", std::string(100, 'x'));
  expect_refused("ulpfuzz list text.so", 2, "text.so: it cannot be loaded: invalid ELF header");
  scratch.write("lazy.c", "int nowhere(void);\nint use(void) { return nowhere(); }\n");
  expect_refused("cc -shared -fPIC lazy.c -o lazy.so && ulpfuzz list lazy.so", 2,
                 "undefined symbol: nowhere");
  scratch.write("slow.c",
                "#include <unistd.h>\n__attribute__((constructor)) static void first(void) { pause(); }\n");
  ASSERT_EQ(scratch.shell("cc -shared -fPIC slow.c -o slow.so").status, 0);
  EXPECT_THAT([&] { load_on_trial(scratch.path() / "slow.so", 0.2); },
              testing::ThrowsMessage<InputError>(HasSubstr("the process hangs")));
}

TEST_F(SourceFiles, AMissingCompilerIsTheEnvironmentsFault) {
  scratch.write("k.cu", "");
  expect_refused("CUDACXX=$PWD/nvcc ulpfuzz list k.cu", 3, "cannot compile k.cu: CUDACXX is");
  expect_refused("CUDACXX=true ulpfuzz list k.cu --compiler-flags '-DX=$Y'", 2, "a shell expand");
  scratch.write("k.cpp", "");
  expect_refused("CXX= PATH=$PWD \"$(command -v ulpfuzz)\" list k.cpp", 3, "g++ is not on the PATH");
}

TEST(CompilerFlags, FastMathReachesTheContract) {
  using testing::ElementsAre;
  EXPECT_THAT(fast_math_macros({"-O3", "--use_fast_math"}),
              ElementsAre("-DULPFUZZ_APPROXIMATE", "-DULPFUZZ_FLUSH_TO_ZERO"));
  EXPECT_THAT(fast_math_macros({"-use_fast_math", "--ftz", "false"}), ElementsAre("-DULPFUZZ_APPROXIMATE"));
  EXPECT_THAT(fast_math_macros({"-ftz=true"}), ElementsAre("-DULPFUZZ_FLUSH_TO_ZERO"));
  EXPECT_THAT(fast_math_macros({"-O3", "--prec-div=true"}), ElementsAre());
}

}  // namespace
}  // namespace ulpfuzz::test
