// A finding may come from anyone.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "check/compile/build_text.hpp"
#include "kernels/runtime/stored_flags.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/small_relu.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

class UntrustedFindings : public testing::Test {
 protected:
  // The relu always gives 1, and leaves a file when it is loaded.
  void SetUp() override {
    scratch.write("k.c", small_relu_in_c("out[i] = 1;", R"(fclose(fopen("loaded", "w"));)"));
  }

  Ran run(const std::string& command) const { return with_own_cache(scratch, command); }
  bool has(const char* file) const { return std::filesystem::exists(scratch.path() / file); }

  Scratch scratch;
};

TEST_F(UntrustedFindings, CommandsThatOnlyReadLoadNothing) {
  ASSERT_EQ(run("ulpfuzz fuzz k.c --runs 20 --seed 1 --lanes 1 --minimize-share 0 --out o").status, 1);
  scratch.write("typed.json",
                R"({"kind": "wrong", "severity": "defect", "symptom": "s", "case": {"target": "k.c"}})");
  ASSERT_EQ(run("rm -r loaded cache && mkdir loose && cp o/findings/* loose").status, 0);
  for (const char* command :
       {"accept o/findings/* --known a.json --reason r", "accept o --known b.json --reason r",
        "accept loose typed.json --known c.json --reason r", "merge o --out m --known c.json", "compare o o",
        "compare loose loose", "report o typed.json --out page.html"}) {
    const Ran ran = run(std::string("ulpfuzz ") + command);
    EXPECT_LE(ran.status, 1) << command << ran.err;
    EXPECT_FALSE(has("loaded") || has("cache")) << command;
  }
  EXPECT_EQ(run("ulpfuzz replay loose").status, 1);
  EXPECT_TRUE(has("loaded"));
}

TEST_F(UntrustedFindings, AFlagThatRunsAProgramMustBeGivenAgain) {
  const std::string wrapper = scratch.write("wrap", "#!/bin/sh\n: >\"$0.ran\"\nexec \"$@\"\n");
  const std::string flags = " --compiler-flags=" + shell_word("-wrapper " + shell_word("sh," + wrapper));
  ASSERT_EQ(run("ulpfuzz fuzz k.c --runs 20 --seed 1 --lanes 1 --minimize-share 0 --out o" + flags).status,
            1);
  ASSERT_EQ(run("rm -r wrap.ran loaded cache").status, 0);
  for (const char* command : {"replay o/findings/*wrong*", "minimize o/findings/*wrong*",
                              "replay o/findings/*wrong* --compiler-flags='-wrapper env'"}) {
    const Ran ran = run(std::string("ulpfuzz ") + command);
    EXPECT_EQ(ran.status, 2) << command;
    EXPECT_THAT(ran.err, HasSubstr("give them again:" + flags));
  }
  EXPECT_FALSE(has("wrap.ran") || has("loaded"));
  EXPECT_EQ(run("ulpfuzz replay o --source k.c").status, 1);
  EXPECT_FALSE(has("wrap.ran"));
  EXPECT_THAT(run("ulpfuzz replay o" + flags).out, HasSubstr("still fails"));
  EXPECT_TRUE(has("wrap.ran"));
}

TEST(StoredFlags, OnlyThoseThatRunNothingAreTrusted) {
  for (const char* text :
       {"-O3 -g -Wall -std=c++17 -march=native -ffast-math -fno-inline -ffp-contract=off -pthread",
        "-DTILE=64 -D T=cutlass::half_t -DX=-1.5 -UNDEBUG -I/a '-I/my folder' -isystem /b -L /c -lcublas",
        "--use_fast_math -ftz=true --fmad false -arch=sm_90 -gencode arch=compute_90,code=sm_90 -lineinfo",
        "-Xcompiler -fopenmp,-O2 -Xptxas=-v -include /a/b.h /a/helper.cu -Wl,-rpath,/c"})
    EXPECT_NO_THROW(refuse_untrusted_flags(split_flags(text), {})) << text;
  for (const char* text : {"-wrapper x",
                           "-fplugin=x.so",
                           "-fuse-ld=x",
                           "-fmodule-mapper=x",
                           "-B/x",
                           "-B /x",
                           "-specs=x",
                           "--specs x",
                           "@x.c",
                           "-ccbin x.so",
                           "--compiler-bindir=x",
                           "-optf x",
                           "--run",
                           "-Wl,-plugin,x.so",
                           "-Wl,-rpath,/a,-plugin,x.so",
                           "-Xlinker -plugin",
                           "-Wp,-wrapper",
                           "-Xcompiler -wrapper,x",
                           "-Xcompiler=-O2,-fplugin=x",
                           "-Xcompiler '-O2 -B/x'",
                           "-Xclang -load",
                           "-mllvm -load=x.so",
                           "'-DF=f(1)'",
                           "-D @x",
                           "-D",
                           "'-I/a\";b'",
                           "'-lm;b'",
                           "-include finding.json",
                           "-include a.json,b.h",
                           "-x c finding.json",
                           "--sysroot=/x",
                           "-",
                           "x"}) {
    const std::vector<std::string> flags = split_flags(text);
    EXPECT_THROW(refuse_untrusted_flags(flags, {}), InputError) << text;
    EXPECT_NO_THROW(refuse_untrusted_flags(flags, flags)) << text;
  }
  EXPECT_THROW(refuse_untrusted_flags({"-ccbin", "x.so"}, {"-ccbin", "g++"}), InputError);
  EXPECT_THAT(with_given_flags({"-ccbin", "g++", "-O2"}, {"-ccbin", "g++", "-g"}),
              testing::ElementsAre("-ccbin", "g++", "-O2", "-g"));
}

}  // namespace
}  // namespace ulpfuzz::test
