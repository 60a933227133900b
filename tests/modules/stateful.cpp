// relu, from kernels that are right as the first call of a process and keep state that spoils later ones.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <ulpfuzz/kernel.hpp>
#include <vector>

namespace {

using ulpfuzz::api::Kernel, ulpfuzz::api::KernelCall;
using Values = std::vector<float>;
using Shape = std::pair<std::int64_t, std::int64_t>;

// It gets the right result, and may change it.
using Fault = void (*)(const KernelCall& call, Values& result);

Shape shape_of(const KernelCall& call) { return {call.dim("rows"), call.dim("cols")}; }

template <Fault kFault>
void relu_with(const KernelCall& call) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const float* x = call.data<float>("x");
  Values result(x, x + call.dim("rows") * call.dim("cols"));
  if (result.empty()) return;
  for (float& value : result) value = value < 0 ? 0 : value;
  kFault(call, result);
  std::ranges::copy(result, call.data<float>("out"));
}

void cache_by_shape(const KernelCall& call, Values& result) {
  static std::map<Shape, Values> cache;
  result = cache.try_emplace(shape_of(call), result).first->second;
}

void cache_by_pointer(const KernelCall& call, Values& result) {
  static std::map<std::pair<const float*, Shape>, Values> cache;
  result = cache.try_emplace({call.data<float>("x"), shape_of(call)}, result).first->second;
}

void add_to_uncleared_workspace(const KernelCall& /*call*/, Values& result) {
  static float first = 0;
  result[0] = first += result[0];
}

void abort_beyond_first_size(const KernelCall& /*call*/, Values& result) {
  static const std::size_t capacity = result.size();
  if (result.size() > capacity) std::abort();
}

void go_wrong_after_700_calls(const KernelCall& /*call*/, Values& result) {
  static int calls = 0;
  if (++calls > 700) result[0] = -1;
}

// No guess makes that earlier call, so it must be found among those that the search made.
void go_wrong_after_three_columns(const KernelCall& call, Values& result) {
  static bool is_spoilt = false;
  if (is_spoilt && call.dim("cols") != 3) result[0] = -1;
  is_spoilt = is_spoilt || call.dim("cols") == 3;
}

void go_wrong_in_one_process(const KernelCall& /*call*/, Values& result) {
  static const bool is_first = !std::filesystem::exists("has_run") && std::ofstream("has_run").good();
  if (is_first) result[0] = -1;
}

template <Fault kFault>
Kernel kernel(const char* name) {
  return Kernel({.name = name, .op = "relu", .dtypes = {"f32"}, .launch = relu_with<kFault>});
}

const Kernel kKernels[] = {kernel<cache_by_shape>("by_shape"),
                           kernel<cache_by_pointer>("by_pointer"),
                           kernel<add_to_uncleared_workspace>("uncleared"),
                           kernel<abort_beyond_first_size>("first_size"),
                           kernel<go_wrong_after_700_calls>("counter"),
                           kernel<go_wrong_after_three_columns>("three_columns"),
                           kernel<go_wrong_in_one_process>("once")};

}  // namespace
