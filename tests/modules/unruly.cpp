// relu, from targets that each misbehave in a way that could fool the supervisor or the judge.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cfenv>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <mutex>
#include <thread>

#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {
namespace {

using Hook = std::function<void(const Call&)>;

void relu(const Call& call) {
  const View x = call.view("x");
  const View out = call.view("out");
  for (Index i = 0; i < call.dim("rows"); ++i) {
    for (Index j = 0; j < call.dim("cols"); ++j)
      out.at<float>(i, j) = x.at<float>(i, j) < 0 ? 0 : x.at<float>(i, j);
  }
}

bool is_odd(const Call& call) { return call.dim("cols") % 2 == 1 && call.dim("rows") > 0; }
void spoil(const Call& call) { call.view("out").at<float>(0, 0) = -1; }

Registration unruly(const std::string& variant, const Hook& supports, const Hook& after_run,
                    std::uint32_t layouts = 0) {
  const auto prepare = [after_run](const Call& /*call*/, Plan& plan) {
    plan.run = [after_run](const Call& call) {
      relu(call);
      if (after_run) after_run(call);
    };
  };
  return Registration({.name = "unruly.relu." + variant,
                       .op = "relu",
                       .layouts = layouts,
                       .supports = supports,
                       .prepare = prepare});
}

void abort_if_odd(const Call& call) {
  if (is_odd(call)) std::abort();
}

void hang_if_odd(const Call& call) {
  while (is_odd(call)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

void abort_if_long(const Call& call) {
  if (std::max(call.dim("rows"), call.dim("cols")) > 1024) std::abort();
}

void throw_if_odd(const Call& call) {
  if (is_odd(call)) throw std::runtime_error("boom");
}

void spoil_rarely(const Call& call) {
  static std::atomic<int> calls = 0;
  if (++calls % 100 == 0 && call.dim("rows") * call.dim("cols") > 0) spoil(call);
}

void spoil_or_abort(const Call& call) {
  if (is_odd(call)) spoil(call);
  if (call.dim("cols") % 50 == 0) std::abort();
}

// The second bug is in few cases, so a search that the first one starves does not meet it.
void abort_if_misaligned_and_spoil_rare_size(const Call& call) {
  if (call.dim("rows") * call.dim("cols") == 0) return;
  if (std::bit_cast<std::uintptr_t>(call.view("x").data) % 16 != 0) std::abort();
  if (call.dim("cols") % 128 == 37 && call.dim("rows") % 2 == 1) spoil(call);
}

// Stops its whole process group, as Ctrl-Z does, on the first call.
void suspend_once(const Call& /*call*/) {
  static std::atomic<bool> done = false;
  if (done.exchange(true)) return;
  kill(0, SIGSTOP);
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
}

void keep_memory(std::size_t bytes) {
  static std::mutex mutex;
  static std::vector<std::string> kept;
  const std::scoped_lock lock(mutex);
  kept.emplace_back(bytes, 'x');
}

// It ends by itself, in case nothing stops it.
void hog_if_odd(const Call& call) {
  for (int piece = 0; piece < 200 && is_odd(call); ++piece) {
    keep_memory(8 << 20);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void spoil_one_size(const Call& call) {
  if (call.dim("rows") == 3 && call.dim("cols") == 123) spoil(call);
  if (call.dim("rows") == 3 && call.dim("cols") == 124) std::abort();
}

// Leaves a line in the file `calls` for each call on its slow size. The first of them misses any deadline.
void hang_once_and_then_dawdle(const Call& call) {
  if (call.dim("cols") != 123) return;
  const bool is_first = !std::filesystem::exists("calls");
  std::ofstream("calls", std::ios::app) << "call\n";
  std::this_thread::sleep_for(std::chrono::milliseconds(is_first ? 100'000 : 300));
}

void abort_in_company(const Call& /*call*/) {
  static std::atomic<int> inside = 0;
  if (++inside > 1) std::abort();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  --inside;
}

void abort_if_giant(const Call& call) {
  if (call.dim("rows") * call.dim("cols") > Index{1} << 29) std::abort();
}

void chatter(const Call& /*call*/) { std::cout << std::string(40'000, '.') + "\n"; }

const Registration kTargets[] = {
    unruly("aborts", {}, [](const Call& /*call*/) { std::abort(); }),
    unruly("hogs", {}, hog_if_odd),
    unruly("leaks", {}, [](const Call& /*call*/) { keep_memory(1 << 20); }),
    unruly("one_size", {}, spoil_one_size),
    unruly("dawdles", {}, hang_once_and_then_dawdle),
    unruly("solitary", abort_in_company, abort_in_company),
    unruly("supports_no_giant", abort_if_giant, {}),
    unruly("chatters", {}, chatter),
    unruly("supports_aborts", abort_if_odd, {}),
    unruly("supports_hangs", hang_if_odd, {}),
    unruly("supports_throws", throw_if_odd, {}),
    unruly("rarely_wrong", {}, spoil_rarely),
    unruly("wrong_or_aborts", {}, spoil_or_abort),
    unruly("misaligned_or_wrong", {}, abort_if_misaligned_and_spoil_rare_size, ULPFUZZ_OFFSET),
    unruly("aborts_if_long", {}, abort_if_long),
    unruly("hangs_if_odd", {}, hang_if_odd),
    unruly("suspends", {}, suspend_once),
    unruly("leaves_rounding", {}, [](const Call& /*call*/) { std::fesetround(FE_UPWARD); }),
};

}  // namespace
}  // namespace ulpfuzz::api
