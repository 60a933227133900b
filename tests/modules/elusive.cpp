// Bugs that could lead a minimiser astray: at sparse sizes, beside other bugs, or only now and then.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>

#include "ulpfuzz/target.hpp"

// The code, and its text for a repro.
#define WITH_TEXT(name, ...) \
  __VA_ARGS__                \
  constexpr const char* name = #__VA_ARGS__;

namespace ulpfuzz::api {
namespace {

using Mistake = std::function<void(Index cols, float& last)>;

Registration relu_with(const std::string& variant, const Mistake& mistake, Index cols_multiple = 1) {
  const auto run = [mistake](const Call& call) {
    const View x = call.view("x");
    const View out = call.view("out");
    for (Index i = 0; i < x.shape[0] && x.shape[1] > 0; ++i) {
      for (Index j = 0; j < x.shape[1]; ++j) out.at<float>(i, j) = std::max(x.at<float>(i, j), 0.0F);
      mistake(x.shape[1], out.at<float>(i, x.shape[1] - 1));
    }
  };
  return Registration({.name = "elusive.relu." + variant,
                       .op = "relu",
                       .supports =
                           [=](const Call& call) {
                             require(call.dim("cols") % cols_multiple == 0, "it takes only whole vectors");
                           },
                       .prepare = [run](const Call&, Plan& plan) { plan.run = run; }});
}

Registration wrong_where(const std::string& variant, bool (*fails)(Index cols)) {
  return relu_with(variant, [fails](Index cols, float& last) { last = fails(cols) ? -1 : last; });
}

void five_bugs(Index cols, float& last) {
  if (cols == 1) last = NAN;
  if (cols == 2) std::abort();
  if (cols > 2 && cols < 20) last *= 1.00001F;
  if (cols >= 20 && cols < 40) last *= 1.002F;
  if (cols >= 300) last = -1;
}

// Presses Ctrl-C when the minimiser, having reached 1,024, first looks just below it.
void interrupts(Index cols, float& last) {
  static std::atomic<bool> done = false;
  if (cols >= 900) last = -1;
  if (cols != 768 || done.exchange(true)) return;
  kill(getppid(), SIGINT);
  pause();
}

WITH_TEXT(
    kFlakyText, void flaky_relu(View x, View out, std::int64_t from) {
      static thread_local std::uint32_t state = 1;
      state = state * 1664525 + 1013904223;
      const bool slips = x.shape[1] >= from && (state >> 16) % 10 == 0;
      for (std::int64_t i = 0; i < x.shape[0] * x.shape[1]; ++i) {
        const float value = static_cast<float*>(x.data)[i];
        static_cast<float*>(out.data)[i] = slips ? -1 : value < 0 ? 0 : value;
      }
    })

WITH_TEXT(kExitText, void exiting_relu(int status) { std::exit(status); })  // NOLINT(concurrency-mt-unsafe)

const Registration kExits(
    {.name = "elusive.relu.exits", .op = "relu", .prepare = [](const Call&, Plan& plan) {
       plan.invoke(exiting_relu, {"exiting_relu", std::string("#include <cstdlib>\n") + kExitText}, 3);
     }});

// It aborts on its 90th call, long after half a second.
void rare_and_slow(Index /*cols*/, float& /*last*/) {
  static std::atomic<int> calls = 0;
  usleep(20'000);
  if (++calls % 90 == 0) std::abort();
}

// As with a real race, a repro may need a larger case than a worker does.
Registration flaky(const std::string& variant, const char* from_in_a_repro) {
  const auto prepare = [from_in_a_repro](const Call& /*call*/, Plan& plan) {
    plan.invoke(flaky_relu, {"flaky_relu", std::string("using ulpfuzz::api::View;\n") + kFlakyText},
                operand("x"), operand("out"),
                Late{from_in_a_repro, [](const Call& /*call*/) { return 100; }});
  };
  return Registration({.name = "elusive.relu." + variant, .op = "relu", .prepare = prepare});
}

// As a library might: the number of parts follows from the shape, and a short tail is lost when they divide
// the tiles evenly.
void split_sum(const Call& call) {
  const View a = call.view("a");
  const View b = call.view("b");
  const Index m = call.dim("m");
  const Index n = call.dim("n");
  Index k = call.dim("k");
  const Index parts = std::min(k / 64 / (n > 4 ? 4 : 2), 132 / (n / 8 + 1));
  if (call.option("workspace") > 0 && m >= 2 && k % 8 == 0 && k % 64 < parts && k / 64 % parts == 0)
    k -= k % 64;
  for (Index item = 0; item < m * n; ++item) {
    float sum = 0;
    for (Index i = 0; i < k; ++i) sum += a.at<float>(0, item / n, i) * b.at<float>(0, i, item % n);
    call.view("c").at<float>(0, item / n, item % n) = sum;
  }
}

const Registration kTargets[] = {
    wrong_where("period", [](Index cols) { return cols > 1000 && cols % 48 == 7; }),
    wrong_where("windows", [](Index cols) { return cols > 1000 && cols % 1000 > 600 && cols % 1000 < 640; }),

    relu_with(
        "vectors", [](Index cols, float& last) { last = cols >= 96 ? -1 : last; }, 12),
    relu_with("five_bugs", five_bugs),
    relu_with("interrupts", interrupts),
    relu_with("rare_and_slow", rare_and_slow),
    flaky("flaky", "100"),
    flaky("shy", "1000"),
    Registration({.name = "elusive.matmul.split_sum",
                  .op = "matmul",
                  .layouts = ULPFUZZ_ANY_LAYOUT,
                  .options = {{.name = "workspace", .high = 1024, .fallback = 512}},
                  .supports =
                      [](const Call& call) {
                        require(call.dim("batch") == 1 && call.attribute("alpha") == 1 &&
                                    call.attribute("beta") == 0,
                                "it computes plain products only");
                      },
                  .prepare = [](const Call&, Plan& plan) { plan.run = split_sum; }}),
};

}  // namespace
}  // namespace ulpfuzz::api
