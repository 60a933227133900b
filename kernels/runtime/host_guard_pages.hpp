// Host memory with unmapped addresses on both sides. Repros get this text too.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <new>

namespace ulpfuzz {

// `bytes` and `guard` are multiples of the page size.
inline std::shared_ptr<std::byte> host_memory_between_guard_pages(std::size_t bytes, std::size_t guard) {
  const std::size_t all = bytes + 2 * guard;
  void* start = mmap(nullptr, all, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  const std::shared_ptr<void> mapping(start, [all](void* memory) { munmap(memory, all); });
  std::byte* usable = static_cast<std::byte*>(start) + guard;
  if (mprotect(usable, bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return {mapping, usable};
}

}  // namespace ulpfuzz
