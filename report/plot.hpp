// The axes of one chart, in SVG. Its colours come from report.css, so it follows light and dark.
#pragma once

#include <vector>

#include "report/markup.hpp"

namespace ulpfuzz {

struct Tick {
  double value;
  std::string label;
};

struct Scale {
  std::string title;
  double low = 0;
  double high = 1;
  bool is_log = false;
  std::vector<Tick> ticks;

  // From 0 to 1; what lies beyond an end is at that end.
  double share_of(double value) const;
};

// Round ticks at whole numbers between the ends.
Scale linear_scale(std::string title, double low, double high);

// With ticks at powers of ten, or over a short range at 1, 2 and 5 times those. The ends are above 0.
Scale log_scale(std::string title, double low, double high, std::string (*label)(double));

// "0.01", "500", "2.5M", "1e15"
std::string short_number(double value);

class Plot {
 public:
  Plot(Scale across, Scale up) : across_(std::move(across)), up_(std::move(up)) {}

  double x(double value) const;
  double y(double value) const;

  // From the floor up to `value`, and never too thin or too low to be seen.
  void bar(double from, double to, double value, std::string_view style, std::string_view tip);

  // A labelled line across the whole plot.
  void limit(double value, std::string_view label);

  void add(const Html& marks) { marks_ += marks; }

  Html svg(std::string_view description) const;

 private:
  Scale across_;
  Scale up_;
  Html marks_;
};

}  // namespace ulpfuzz
