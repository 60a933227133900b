#include "worker/trace_notice.hpp"

#include <fmt/format.h>
#include <mutex>

namespace ulpfuzz {
namespace {

std::mutex trace_notice_mutex;
std::string first_trace_notice;

}  // namespace

void note_trace_problem(const std::string& problem, bool prints) {
  const std::scoped_lock lock(trace_notice_mutex);
  if (!first_trace_notice.empty()) return;
  first_trace_notice = fmt::format(
      "kernels are not traced: {}. Their names cannot guide a search, nor tell which algorithm a convolution "
      "of PyTorch's used",
      problem);
  if (prints) fmt::print(stderr, "Note: {}.\n", first_trace_notice);
}

std::string trace_notice() {
  const std::scoped_lock lock(trace_notice_mutex);
  return first_trace_notice;
}

}  // namespace ulpfuzz
