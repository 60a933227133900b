#include "report/plot.hpp"

#include <algorithm>
#include <cmath>

namespace ulpfuzz {
namespace {

// Narrow, so that the text is still legible on a phone.
constexpr double kPlotWidth = 420;
constexpr double kPlotHeight = 210;
constexpr double kPlotLeft = 44;
constexpr double kPlotRight = kPlotWidth - 18;
constexpr double kPlotTop = 26;
constexpr double kPlotBottom = kPlotHeight - 38;
constexpr double kLeastBar = 2;
constexpr double kMostTicks = 6;

}  // namespace

double Scale::share_of(double value) const {
  if (!(value > low)) return 0;
  if (value >= high) return 1;
  return is_log ? (std::log(value) - std::log(low)) / (std::log(high) - std::log(low))
                : (value - low) / (high - low);
}

std::string short_number(double value) {
  const double size = std::fabs(value);
  if (size >= 1e12 || (size > 0 && size < 0.00095)) {
    const double exponent = std::floor(std::log10(size) + 1e-9);
    return fmt::format("{:.2g}e{}", value / std::pow(10, exponent), exponent);
  }
  if (size >= 1e9) return fmt::format("{:.3g}G", value / 1e9);
  if (size >= 1e6) return fmt::format("{:.3g}M", value / 1e6);
  return size >= 1e3 ? fmt::format("{:.3g}k", value / 1e3) : fmt::format("{:.3g}", value);
}

Scale linear_scale(std::string title, double low, double high) {
  Scale scale{std::move(title), low, high};
  const double least_step = std::max((high - low) / kMostTicks, 1.0);
  const double power = std::pow(10, std::floor(std::log10(least_step)));
  const double step = power * (least_step <= power       ? 1
                               : least_step <= 2 * power ? 2
                               : least_step <= 5 * power ? 5
                                                         : 10);
  for (auto i = std::llround(std::ceil(low / step)); static_cast<double>(i) * step <= high; ++i)
    scale.ticks.push_back({static_cast<double>(i) * step, short_number(static_cast<double>(i) * step)});
  return scale;
}

Scale log_scale(std::string title, double low, double high, std::string (*label)(double)) {
  low = std::clamp(low, 1e-300, 1e299);
  high = std::clamp(high, 3 * low, 1e300);
  Scale scale{std::move(title), low, high, true};
  const double decades = std::log10(high) - std::log10(low);
  const auto step = static_cast<int>(std::ceil(decades / (kMostTicks - 1)));
  for (auto exponent = static_cast<int>(std::floor(std::log10(low))); exponent <= std::log10(high);
       ++exponent) {
    for (const double digit : {1, 2, 5}) {
      const double value = digit * std::pow(10, exponent);
      if (exponent % step == 0 && (digit == 1 || decades < 2) && value >= low && value <= high)
        scale.ticks.push_back({value, label(value)});
    }
  }
  return scale;
}

double Plot::x(double value) const { return kPlotLeft + (kPlotRight - kPlotLeft) * across_.share_of(value); }
double Plot::y(double value) const { return kPlotBottom - (kPlotBottom - kPlotTop) * up_.share_of(value); }

void Plot::bar(double from, double to, double value, std::string_view style, std::string_view tip) {
  const double width = std::max(x(to) - x(from) + 0.2, kLeastBar);  // rounding must leave no gaps
  const double height = std::max(kPlotBottom - y(value), kLeastBar);
  marks_ += html(
      R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{}</title></rect>)",
      style, x(from), kPlotBottom - height, width, height, tip);
}

void Plot::limit(double value, std::string_view label) {
  marks_ += html(R"(<path class="limit" d="M{} {:.1f}H{}"/><text class="halo" x="{}" y="{:.1f}">{}</text>)",
                 kPlotLeft, y(value), kPlotRight, kPlotLeft + 4, y(value) - 4, label);
}

Html Plot::svg(std::string_view description) const {
  Html axes;
  for (const auto& [value, label] : up_.ticks) {
    axes += html(R"(<path class="grid" d="M{} {:.1f}H{}"/><text class="end" x="{}" y="{:.1f}">{}</text>)",
                 kPlotLeft, y(value), kPlotRight, kPlotLeft - 6, y(value) + 4, label);
  }
  for (const auto& [value, label] : across_.ticks) {
    axes +=
        html(R"(<path class="axis" d="M{0:.1f} {1}v4"/><text class="middle" x="{0:.1f}" y="{2}">{3}</text>)",
             x(value), kPlotBottom, kPlotBottom + 16, label);
  }
  axes += html(R"(<path class="axis" d="M{} {}H{}"/><text x="0" y="12">{}</text>)", kPlotLeft, kPlotBottom,
               kPlotRight, up_.title);
  axes += html(R"(<text class="middle" x="{}" y="{}">{}</text>)", (kPlotLeft + kPlotRight) / 2,
               kPlotHeight - 5, across_.title);
  return html(R"(<svg class="chart" viewBox="0 0 {} {}" role="img" aria-label="{}">{}{}</svg>)", kPlotWidth,
              kPlotHeight, description, axes, marks_);
}

}  // namespace ulpfuzz
