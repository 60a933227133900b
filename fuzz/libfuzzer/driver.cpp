#include "fuzz/libfuzzer/driver.hpp"

#include <cstdlib>

#include "core/process.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv,
                                   int (*callback)(const std::uint8_t*, std::size_t));

namespace ulpfuzz {
namespace {

// Device code and closed libraries give no coverage, so these are all that guides libFuzzer.
__attribute__((used, section("__libfuzzer_extra_counters"), aligned(64))) std::uint8_t counters[1 << 17];

std::size_t inputs = 0;
std::size_t cases = 0;
Search* active_search = nullptr;
const BatchRunner* active_runner = nullptr;

std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

int test_one_input(const std::uint8_t* data, std::size_t size) {
  counters[0] = 1;  // libFuzzer gives up unless its first input, which is no case, has a feature
  ++inputs;
  if (const auto batch = active_search->decode(as_text(data, size))) {
    ++cases;
    active_search->charge(*batch, (*active_runner)(*batch, counters));
  }
  return 0;  // before version 15, libFuzzer allows nothing else
}

// With -merge, -fork or -help, this process is given no input, and that is as it should be.
void refuse_to_end_unchecked() {
  if (inputs == 0 || cases > 0) return;
  static_cast<void>(std::fputs(
      "nothing was checked: no input was a case of the targets; see --target and -max_len\n", stderr));
  std::_Exit(kExitBadInput);
}

}  // namespace

int run_libfuzzer(std::vector<std::string> arguments, Search& search, const BatchRunner& run_batch) {
  if (std::atexit(refuse_to_end_unchecked) != 0) throw EnvironmentError("atexit failed");
  active_search = &search;
  active_runner = &run_batch;
  // Defaults go first, so that the caller's flags win. CUDA's libraries alone can pass the memory limit.
  arguments.insert(arguments.begin() + 1, {"-rss_limit_mb=0", "-malloc_limit_mb=0", "-reduce_inputs=0"});
  std::vector<char*> pointers = pointers_to(arguments);
  auto count = static_cast<int>(arguments.size());
  char** values = pointers.data();
  return LLVMFuzzerRunDriver(&count, &values, test_one_input);
}

}  // namespace ulpfuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  const std::string input = ulpfuzz::active_search->mutate(ulpfuzz::as_text(data, size), seed);
  if (input.size() > max_size) return size;
  std::ranges::copy(input, data);
  return input.size();
}
