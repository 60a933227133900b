// Where the processes that a thread starts run: on which GPU, and with which log.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "kernels/runtime/device.hpp"

namespace ulpfuzz {

struct Gpu {
  std::string selector;  // as CUDA_VISIBLE_DEVICES names it; empty to leave that variable as it is
  DeviceInfo info;
};

struct Seat {
  const Gpu* gpu = nullptr;  // null for the first visible one
  std::filesystem::path log;
};

void take_seat(Seat slot);
const Seat& seat_of_this_thread();

// This process's variables, with only the seat's GPU visible, and naming the builds of users' files.
class ChildEnvironment {
 public:
  ChildEnvironment();
  ChildEnvironment(const ChildEnvironment&) = delete;
  ChildEnvironment& operator=(const ChildEnvironment&) = delete;

  char* const* get() const { return pointers_.data(); }

 private:
  std::string builds_;
  std::string visible_;
  std::vector<char*> pointers_;
};

// Those that CUDA would show, of which the first must be usable. Workers are asked about the others.
std::vector<Gpu> visible_gpus();

}  // namespace ulpfuzz
