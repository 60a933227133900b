#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

std::string script_for(const std::string& arguments) {
  const Ran ran =
      Scratch().shell("ulpfuzz fuzz --no-submit --out o " + arguments + " >&2 && cat o/slurm/array.sbatch");
  EXPECT_EQ(ran.status, 0) << ran.err;
  return ran.out;
}

TEST(BatchScript, AsksForWhatTheSearchNeeds) {
  const std::string script =
      script_for("libm.exp --time 8h --slurm 16%4 --sbatch partition=a --sbatch='-q b' --sbatch exclusive");
  EXPECT_THAT(script,
              testing::AllOf(HasSubstr("#SBATCH --array=0-15%4\n"), HasSubstr("#SBATCH --time=8:34:00\n"),
                             HasSubstr("#SBATCH --partition=a\n#SBATCH -qb\n#SBATCH --exclusive\n"),
                             testing::Not(HasSubstr("--gres"))));
  EXPECT_THAT(script_for("libm.exp --runs 5 --slurm 1"), testing::Not(HasSubstr("--time")));
  if (targets_in("cuda").empty()) return;
  EXPECT_THAT(script_for("libm.exp cuda.exp --slurm 2"), HasSubstr("#SBATCH --gres=gpu:1\n"));
  EXPECT_THAT(script_for("--slurm 2"), HasSubstr("#SBATCH --gres=gpu:1\n"));
  EXPECT_THAT(script_for("cuda.exp --slurm 2 --sbatch gpus=h100:1"), testing::Not(HasSubstr("--gres")));
}

TEST(BatchScript, PassesTheSearchsFlagsOnToTheShards) {
  EXPECT_THAT(
      script_for("--compiler-flags=-DFIXED libm.exp --unguided --runs 5 --slurm 1 --sbatch exclusive"),
      HasSubstr(" --runs=5 --unguided --compiler-flags=-DFIXED libm.exp"));
}

TEST(BatchScript, KeepsThePythonInUseThoughTheJobHasNoEnvironment) {
  // The stand-in for Python is a link, as in a virtual environment, and says how it was started.
  const Scratch scratch;
  scratch.write("python", "#!/bin/sh\necho \"$0 $PYTHONPATH\" >>\"${0%/*}/../started\"\nexit 1\n");
  scratch.write("k.py", "");
  for (const std::string choice : {R"(PATH="$PWD/my env:$PATH")", "ULPFUZZ_PYTHON='my env/python3'"}) {
    const Ran ran = scratch.shell(
        "unset ULPFUZZ_PYTHON; rm -rf o started 'my env'; chmod +x python; mkdir 'my env'; "
        "ln -s ../python 'my env/python3'; PYTHONPATH=/mine " +
        choice +
        " ulpfuzz fuzz libm.exp --runs 1 --slurm 1 --no-submit --out o >&2 && "
        "sed -i 's/ libm.exp / k.py /' o/slurm/array.sbatch && "
        "env -i PATH=/usr/bin:/bin SLURM_ARRAY_TASK_ID=0 SLURM_CPUS_ON_NODE=1 bash o/slurm/array.sbatch; "
        "head -n 1 started");
    EXPECT_THAT(ran.out, testing::EndsWith("/my env/python3 /mine\n")) << choice << ran.err;
  }
}

TEST(BatchScript, MistakesAreRefusedBeforeAnythingIsWritten) {
  const Scratch scratch;
  const std::pair<const char*, const char*> refusals[] = {
      {"--slurm 0", "--slurm: 0 is outside"},
      {"--slurm 2 libm.epx", "unknown target 'libm.epx'"},
      {"--slurm 2 --no-resume", "--no-resume"},
      {"--slurm 2 --known missing.json", "--known: missing.json"},
      {"--slurm 2 --sbatch array=1-3", "decides --array itself"},
      {"--slurm 2 --sbatch $'mem=1G\\nls'", "control character"},
      {"--slurm 2 --sbatch 'mem=1G --qos=low'", "repeat --sbatch"},
      {"--slurm 2 --sbatch arr=3", "decides --arr itself"},
      {"--slurm 2 --sbatch='-p gpu -t 10'", "repeat --sbatch"},
      {"--slurm 2 --sbatch 'partition=gpu account=lab'", "repeat --sbatch"},
      {"--slurm 2 --out 'a\\b'", "backslash"},
      {"", "--no-submit needs --slurm"}};
  for (const auto& [arguments, message] : refusals) {
    const Ran ran = scratch.ulpfuzz(std::string("fuzz libm.exp --no-submit ") + arguments);
    EXPECT_EQ(ran.status, 2) << arguments;
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
  EXPECT_EQ(scratch.shell("ls").out, "");
}

TEST(BatchScript, ACommandKeepsItsSeedThoughAnotherCameBetween) {
  const Scratch scratch;
  const auto seed_of = [&](const std::string& arguments) {
    return scratch.ulpfuzz("fuzz libm.exp --slurm 1 --no-submit --json " + arguments).json().at("seed");
  };
  const Json first = seed_of("--time 1h");
  EXPECT_NE(seed_of("--time 2h"), first);
  EXPECT_EQ(seed_of("--time 1h --strict"), first);
}

// Every command goes to a private cluster, whatever the caller's environment names.
class Slurm : public testing::Test {
 protected:
  void SetUp() override {
    const Ran started = sandbox("start");
    if (started.status == 77) GTEST_SKIP() << started.err;
    ASSERT_EQ(started.status, 0) << started.err;
  }
  void TearDown() override { EXPECT_EQ(sandbox("stop").status, 0); }

  Ran sandbox(const std::string& action) const {
    const std::filesystem::path script = corpus_folder().parent_path() / "scripts/slurm-sandbox";
    return scratch.shell(shell_word(script.string()) + " " + action + " cluster");
  }

  Ran in_cluster(const std::string& command) const {
    return scratch.shell(R"sh(
      unset "${!SLURM_@}" "${!SBATCH_@}" "${!SQUEUE_@}" "${!SCANCEL_@}" "${!SCONTROL_@}"
      export SLURM_CONF=$PWD/cluster/slurm.conf
      out='a "b'\'' #%j $(touch spoilt)'
      await() { for _ in $(seq 1200); do eval "$1" && return; sleep 0.1; done; tail "$out"/*/slurm.log >&2; exit 9; }
      )sh" + command);
  }

  Scratch scratch;
};

TEST_F(Slurm, TwoShardsResumeAndTheirCountsAddUp) {
  const std::string submit =
      R"(ulpfuzz fuzz 'libm.*' planted.cpu.relu.clobbers_input --runs 3000 --lanes 1 --out "$out" --slurm 2 )"
      R"(--sbatch comment="$out" --json)";
  const Ran first = in_cluster(submit);
  ASSERT_EQ(first.status, 0) << first.err;
  const std::string job = "job=" + first.json().at("job").get<std::string>() + "; ";
  EXPECT_EQ(in_cluster(submit).json().at("queued"), Json({0, 1}));
  EXPECT_EQ(in_cluster(submit + " --deadline 9s").status, 2);
  EXPECT_EQ(in_cluster(submit + " --strict").json().at("queued"), Json({0, 1}));
  EXPECT_EQ(in_cluster(R"sh([[ $(squeue --noheader --format=%k | sort -u) == "$out" ]])sh").status, 0);

  // One is pre-empted, and the other is warned of its time limit. Slurm would hold each back for two minutes.
  const Ran ran = in_cluster(job + R"sh(
    has_found() { compgen -G "$1/findings/*" >/dev/null; }
    (cd "$out" && await 'has_found shard-0' && scontrol requeue ${job}_0) &
    (cd "$out" && await 'has_found shard-1' && scancel --batch --signal=USR1 ${job}_1) &
    await '[[ $(squeue --noheader --array --format=%r | grep -c BeginTime) == 2 ]]'
    sleep 2
    scontrol update job=$job starttime=now
    await '[[ -z $(squeue --noheader) ]]'
    squeue --noheader --array --states=all --format=%T)sh");
  ASSERT_EQ(ran.out, "COMPLETED\nCOMPLETED\n") << ran.err;

  const Ran merge = in_cluster(R"(ulpfuzz merge "$out" --out merged --json)");
  ASSERT_EQ(merge.status, 1) << merge.err;
  const Json sum = merge.json();
  const Json zero = in_cluster(R"(cat "$out"/shard-0/summary-*.json)").json();
  const Json one = in_cluster(R"(cat "$out"/shard-1/summary-*.json)").json();
  for (const char* count :
       {"/cases", "/unsupported", "/elements", "/undecided", "/resumptions", "/targets/0/cases"}) {
    const Json::json_pointer at(count);
    EXPECT_EQ(sum.at(at), zero.at(at).get<Index>() + one.at(at).get<Index>()) << count;
  }
  EXPECT_EQ(sum.at("cases").get<Index>() + sum.at("unsupported").get<Index>(), 6000);
  EXPECT_EQ(sum.at("resumptions"), 2);
  EXPECT_EQ(sum.at("state"), "finished");
  EXPECT_NE(zero.at("seed"), one.at("seed"));
  EXPECT_EQ(in_cluster("ls merged/findings | grep -c clobbers_input").out, "1\n");
  EXPECT_EQ(
      in_cluster(
          R"sh([[ -n $(ls "$out"/corpus) && ! -e $out/shard-0/corpus && -z $(find . -name spoilt) ]])sh")
          .status,
      0);

  const Json again = in_cluster(submit).json();
  EXPECT_EQ(again.at("finished"), Json({0, 1}));
  EXPECT_EQ(again.at("job"), nullptr);
  EXPECT_THAT(in_cluster("ulpfuzz fuzz libm.exp --slurm 1 --out tried --sbatch test-only").out,
              testing::StartsWith("Wrote the script"));
  const Ran refused = in_cluster("ulpfuzz fuzz libm.exp --slurm 1 --sbatch partition=none");
  EXPECT_EQ(refused.status, 3);
  EXPECT_THAT(refused.err, HasSubstr("invalid partition"));
}

}  // namespace
}  // namespace ulpfuzz::test
