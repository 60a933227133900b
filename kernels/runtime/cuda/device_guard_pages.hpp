// Memory of the first visible GPU, with unmapped addresses on both sides. Repros get this text too.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <cstddef>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>

namespace ulpfuzz {

// The driver is found at run time, so that nothing has to link it.
template <class Function, class... Arguments>
CUresult call_driver(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = driver != nullptr ? dlsym(driver, name) : nullptr;
  return function != nullptr ? reinterpret_cast<Function*>(function)(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
}

#define ULPFUZZ_DRIVER(name, ...) call_driver<decltype(name)>(#name, __VA_ARGS__)

// `bytes` and `guard` are multiples of 2 MiB. Null on a GPU without virtual memory management. The thread
// must have a context.
inline std::shared_ptr<std::byte> device_memory_between_guard_pages(std::size_t bytes, std::size_t guard) {
  const auto require = [](CUresult status) {
    if (status == CUDA_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (status != CUDA_SUCCESS)
      throw std::runtime_error("cannot map guard pages: CUDA error " + std::to_string(status));
  };
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle{};
  const CUresult created = ULPFUZZ_DRIVER(cuMemCreate, &handle, bytes, &properties, 0);
  if (created == CUDA_ERROR_NOT_SUPPORTED) return nullptr;
  require(created);
  // A mapping keeps its memory after the handle is released. A failure to free means a fault, which the next
  // call reports.
  const std::shared_ptr<void> held(nullptr, [handle](void*) { ULPFUZZ_DRIVER(cuMemRelease, handle); });

  const std::size_t all = bytes + 2 * guard;
  CUdeviceptr start = 0;
  require(ULPFUZZ_DRIVER(cuMemAddressReserve, &start, all, 0, 0, 0));
  const std::shared_ptr<void> reserved(nullptr, [=](void*) { ULPFUZZ_DRIVER(cuMemAddressFree, start, all); });
  const CUdeviceptr usable = start + guard;
  require(ULPFUZZ_DRIVER(cuMemMap, usable, bytes, 0, handle, 0));
  const auto unmap = [usable, bytes, reserved](std::byte*) { ULPFUZZ_DRIVER(cuMemUnmap, usable, bytes); };
  std::shared_ptr<std::byte> memory(reinterpret_cast<std::byte*>(usable), unmap);  // NOLINT(*-no-int-to-ptr)
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  require(ULPFUZZ_DRIVER(cuMemSetAccess, usable, bytes, &access, 1));
  return memory;
}

}  // namespace ulpfuzz
