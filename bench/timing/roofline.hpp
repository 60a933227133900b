// Each device's peak bandwidth and arithmetic rates, measured when a row first needs them.
#pragma once

#include <set>

#include "bench/timing/shapes.hpp"
#include "bench/timing/timer.hpp"

namespace ulpfuzz::bench {

constexpr const char* kCopyCeiling = "copy";

class Roofline {
 public:
  // What it measures goes into `results`, with what it learns of the device.
  Roofline(Timer& timer, Results& results) : timer_(timer), results_(results) {}

  // Measures what `throughput` will need.
  void prepare(DeviceKind device, const std::string& arithmetic, const Work& work);

  Throughput throughput(DeviceKind device, const std::string& arithmetic, const Work& work,
                        double seconds) const;

 private:
  void measure_copy(DeviceKind device);
  void measure_arithmetic(DeviceKind device, const std::string& arithmetic);
  std::optional<double> find(DeviceKind device, std::string_view name) const;

  Timer& timer_;
  Results& results_;
  std::set<std::pair<DeviceKind, std::string>> tried_;
};

}  // namespace ulpfuzz::bench
