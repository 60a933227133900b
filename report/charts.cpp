#include "report/charts.hpp"

#include <cmath>
#include <numeric>

#include "core/quantity.hpp"
#include "report/change_tables.hpp"
#include "report/plot.hpp"

namespace ulpfuzz {
namespace {

constexpr double kSmallestErrorShown = 1e-3;
constexpr Index kFewestUlpClassesShown = 8;
constexpr Index kUlpClassesInSpark = 16;
constexpr int kSparkHeight = 16;
constexpr double kPointRadius = 8;

// The range of the positive, finite values, which are those that a logarithmic axis can show.
struct PositiveRange {
  double low = std::numeric_limits<double>::infinity();
  double high = 0;

  void add(double value) {
    if (!(value > 0) || std::isinf(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  }
};

// The scale always includes 1, which is a whole budget or a whole ULP.
Scale error_scale(std::string title, const PositiveRange& range) {
  return log_scale(std::move(title), std::clamp(range.low / 3, kSmallestErrorShown, 0.1),
                   std::max(range.high * 2, 4.0), short_number);
}

Html figure_of(const Plot& plot, std::string_view description, const Html& caption) {
  return html("<figure>{}<figcaption>{}</figcaption></figure>", plot.svg(description), caption);
}

Html legend_key(std::string_view style, std::string_view label) {
  return html(R"(<span class="key"><i class="{}"></i>{}</span> )", style, label);
}

struct PlacedBand {
  Index first;
  Index end;
  ErrorBand band;
};

Html bands_chart(const std::vector<PlacedBand>& bands, const std::string& noun, Yardstick yardstick,
                 const std::string& remark) {
  const bool between_runs = yardstick == Yardstick::other_run;
  const char* limit = yardstick == Yardstick::budget          ? "budget"
                      : yardstick == Yardstick::typical_error ? "typical error"
                                                              : "spike threshold";
  const auto height = [&](const ErrorBand& band) { return between_runs ? band.max_ulp : band.max_share; };
  PositiveRange range;
  for (const PlacedBand& placed : bands) range.add(height(placed.band));
  // A lone coordinate's bar is centred on its tick.
  Plot plot(
      linear_scale(noun + " index", -0.5, static_cast<double>(bands.back().end) - 0.5),
      error_scale(between_runs ? "ULP between two runs" : fmt::format("largest error ÷ {}", limit), range));
  bool has_nonfinite = false;
  bool has_bad = false;
  bool has_good = false;
  for (const auto& [first, end, band] : bands) {
    const bool nonfinite = band.nonfinite > 0;
    (nonfinite ? has_nonfinite : band.bad > 0 ? has_bad : has_good) = true;
    const double gap = bands.size() <= 32 ? 0.08 * static_cast<double>(end - first) : 0;
    plot.bar(static_cast<double>(first) - 0.5 + gap, static_cast<double>(end) - 0.5 - gap,
             nonfinite ? HUGE_VAL : height(band),
             nonfinite      ? "nonfinite"
             : band.bad > 0 ? "bad"
                            : "good",
             fmt::format("{}{}: up to {} ULP{}", with_commas(first),
                         end > first + 1 ? " to " + with_commas(end - 1) : "", number_text(band.max_ulp),
                         band.bad > 0 ? ", " + with_commas(band.bad) + " bad" : ""));
  }
  if (!between_runs) plot.limit(1, limit);
  Html caption;
  if (has_good) caption += legend_key("good", between_runs ? "the same" : "allowed");
  if (has_bad) caption += legend_key("bad", between_runs ? "differs" : "over the limit");
  if (has_nonfinite) caption += legend_key("nonfinite", "NaN or Inf");
  caption += html("{}", remark);
  return figure_of(plot, "Error against " + noun + " index", caption);
}

std::vector<PlacedBand> bands_of(const bench::ErrorFigures& errors) {
  std::vector<PlacedBand> bands;
  for (const bench::RowBucket& bucket : errors.by_row) {
    if (!bands.empty()) bands.back().end = bucket.first_row;
    bands.push_back({bucket.first_row,
                     std::max<Index>(errors.rows, 1),
                     {bucket.max_ulp, bucket.budget_share, bucket.bad_elements,
                      std::isinf(bucket.max_ulp) ? bucket.bad_elements : 0}});
  }
  return bands;
}

std::string ulp_class_limit(Index ulp_class) {
  if (ulp_class <= 10) return number_text(std::ldexp(0.5, static_cast<int>(ulp_class)));
  constexpr const char* kRaised[] = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
  std::string text = "2";
  for (const char digit : std::to_string(ulp_class - 1)) text += kRaised[digit - '0'];
  return text;
}

Index count_in(std::span<const Index> counts, Index ulp_class) {
  return ulp_class < std::ssize(counts) ? counts[ulp_class] : 0;
}

Html spark_of(const Html& paths, Index width, std::string_view tip) {
  return html(
      R"(<svg class="spark" viewBox="0 0 {} {}" preserveAspectRatio="none"><title>{}</title>{}</svg>)", width,
      kSparkHeight, tip, paths);
}

// Adds a bar that is one unit wide to a path.
void add_spark_bar(std::string& path, Index place, double share) {
  const auto height = std::clamp<long>(std::lround(share * kSparkHeight), 1, kSparkHeight);
  path += fmt::format("M{} {}v-{}h1v{}", place, kSparkHeight, height, height);
}

struct Spot {
  double x;
  double y;
  const bench::Entry* entry;
  std::size_t number;  // 0 for none
  std::string hidden;  // the numbers of the points under it
};

// Points on the Pareto front are placed first, so that no other point hides them.
std::vector<Spot> spots_of(const bench::CaseRanking& case_ranking, std::size_t most_numbered,
                           const Plot& plot) {
  std::vector<Spot> numbered;
  std::vector<Spot> spots;
  for (const bool on_front : {true, false}) {
    for (std::size_t place = 0; place < case_ranking.ranked.size(); ++place) {
      const bench::Entry& entry = case_ranking.ranked[place];
      if (entry.on_front != on_front) continue;
      const Spot spot{plot.x(entry.row->timing->seconds), plot.y(entry.row->errors->mean_ulp), &entry,
                      place < most_numbered ? place + 1 : 0};
      const auto over = std::ranges::find_if(numbered, [&](const Spot& other) {
        return std::hypot(other.x - spot.x, other.y - spot.y) < 1.5 * kPointRadius;
      });
      if (spot.number == 0) {
        spots.push_back(spot);
      } else if (over == numbered.end()) {
        numbered.push_back(spot);
      } else {
        over->hidden += fmt::format("{}{}", over->hidden.empty() ? "also " : ", ", spot.number);
      }
    }
  }
  spots.insert(spots.end(), numbered.rbegin(), numbered.rend());
  return spots;
}

void add_front_and_points(const bench::CaseRanking& case_ranking, std::size_t most_numbered, Plot& plot) {
  std::string front;
  for (const bench::Entry& entry : case_ranking.ranked) {
    const auto [x, y] = std::pair(plot.x(entry.row->timing->seconds), plot.y(entry.row->errors->mean_ulp));
    if (entry.on_front)
      front += front.empty() ? fmt::format("M{:.1f} {:.1f}", x, y) : fmt::format("H{:.1f}V{:.1f}", x, y);
  }
  plot.add(html(R"(<path class="front" d="{}"/>)", front));
  for (const auto& [x, y, entry, number, hidden] : spots_of(case_ranking, most_numbered, plot)) {
    const bench::Row& row = *entry->row;
    Html labels;
    if (number > 0) labels += html(R"(<text x="{:.1f}" y="{:.1f}">{}</text>)", x, y + 3.6, number);
    if (!hidden.empty())
      labels +=
          html(R"(<text class="under" x="{:.1f}" y="{:.1f}">{}</text>)", x, y - kPointRadius - 3, hidden);
    plot.add(html(
        R"(<g class="point{}"><title>{}: {}, mean {} ULP</title><circle cx="{:.1f}" cy="{:.1f}" r="{}"/>{}</g>)",
        entry->on_front ? " front" : "", target_text(row), seconds_text(row.timing->seconds),
        number_text(row.errors->mean_ulp), x, y, number > 0 ? kPointRadius : 3, labels));
  }
}

}  // namespace

Html axis_chart(const AxisProfile& axis, Yardstick yardstick) {
  std::vector<PlacedBand> bands;
  for (const ErrorBand& band : axis.bands) {
    const Index first = std::ssize(bands) * axis.band_width();
    bands.push_back({first, std::min(first + axis.band_width(), axis.extent), band});
  }
  const std::string place =
      axis.first_bad == axis.last_bad
          ? "only at index " + with_commas(axis.first_bad)
          : fmt::format("from index {} to {}", with_commas(axis.first_bad), with_commas(axis.last_bad));
  return bands_chart(bands, axis.noun, yardstick, axis.first_bad < 0 ? "" : "Bad " + place + ".");
}

Html row_chart(const bench::ErrorFigures& errors) {
  return errors.by_row.size() < 2 ? Html{} : bands_chart(bands_of(errors), "row", Yardstick::budget, "");
}

Html ulp_histogram(const UlpCounts& counts, std::string_view things) {
  Index classes = kFewestUlpClassesShown;
  Index largest = counts.nonfinite;
  for (Index i = 0; i <= counts.open_class; ++i) {
    const Index count = std::max(count_in(counts.good, i), count_in(counts.bad, i));
    if (count > 0) classes = std::max(classes, i + 1);
    largest = std::max(largest, count);
  }
  const Index step = (classes + 7) / 8;
  const auto nonfinite_place = static_cast<double>(classes - 1 + 2 * step);
  Scale across{"error in ULP, up to", -0.5,
               (counts.nonfinite > 0 ? nonfinite_place : static_cast<double>(classes - 1)) + 0.5};
  for (Index i = step == 1 ? 0 : 1; i < classes; i += step)
    across.ticks.push_back({static_cast<double>(i), i == counts.open_class ? "more" : ulp_class_limit(i)});
  if (counts.nonfinite > 0) across.ticks.push_back({nonfinite_place, "NaN/Inf"});
  Scale up =
      log_scale(std::string(things), 0.5, std::max(1.5 * static_cast<double>(largest), 10.0), short_number);
  std::erase_if(up.ticks, [](const Tick& tick) { return tick.value < 1; });

  Plot plot(std::move(across), std::move(up));
  const auto bar = [&](double from, double to, Index count, const char* style, const std::string& range) {
    if (count > 0) plot.bar(from, to, static_cast<double>(count), style, range + ": " + with_commas(count));
  };
  for (Index i = 0; i < classes; ++i) {
    const auto [good, bad] = std::pair(count_in(counts.good, i), count_in(counts.bad, i));
    const auto middle = static_cast<double>(i);
    const std::string range = i == counts.open_class ? "over " + ulp_class_limit(i - 1) + " ULP"
                                                     : "up to " + ulp_class_limit(i) + " ULP";
    bar(middle - 0.42, bad > 0 ? middle : middle + 0.42, good, counts.is_mixed ? "mixed" : "good", range);
    bar(good > 0 ? middle : middle - 0.42, middle + 0.42, bad, "bad", range);
  }
  bar(nonfinite_place - 0.42, nonfinite_place + 0.42, counts.nonfinite, "nonfinite", "NaN or Inf");
  return figure_of(plot, "Histogram of the error in ULP",
                   html("How many {} have each size of error.", things));
}

Html pareto_chart(const bench::CaseRanking& case_ranking, std::size_t most_numbered) {
  PositiveRange times;
  PositiveRange errors;
  bool has_exact = false;
  for (const bench::Entry& entry : case_ranking.ranked) {
    times.add(entry.row->timing->seconds);
    errors.add(entry.row->errors->mean_ulp);
    has_exact = has_exact || entry.row->errors->mean_ulp == 0;
  }
  Scale up = log_scale("mean error in ULP", (errors.high > 0 ? errors.low : 1) / (has_exact ? 4 : 2),
                       errors.high * 2, short_number);
  if (has_exact) {
    std::erase_if(up.ticks, [&](const Tick& tick) { return up.share_of(tick.value) < 0.12; });
    up.ticks.push_back({0, "0"});
  }
  Plot plot(log_scale("time of one call", times.low / 2, times.high * 2, seconds_text), std::move(up));
  add_front_and_points(case_ranking, most_numbered, plot);
  return html("<figure>{}</figure>", plot.svg("Mean error against time, with the Pareto front"));
}

Html exponent_chart(const bench::Sweep& sweep) {
  if (sweep.by_exponent.empty()) return {};
  PositiveRange range;
  for (const bench::Binade& binade : sweep.by_exponent) range.add(binade.max_ulp);
  const auto [lowest, highest] = std::ranges::minmax(sweep.by_exponent, {}, &bench::Binade::exponent);
  Plot plot(linear_scale("exponent of the input", lowest.exponent - 0.5, highest.exponent + 0.5),
            error_scale("largest error in ULP", range));
  plot.limit(0.5, "correctly rounded");
  Html caption;
  for (const bool negative : {true, false}) {
    std::string path;
    for (const bench::Binade& binade : sweep.by_exponent) {
      if (binade.negative != negative) continue;
      // Negative inputs are listed with falling exponents.
      const double half = negative ? -0.5 : 0.5;
      const double y = plot.y(binade.max_ulp);
      path += path.empty() ? fmt::format("M{:.1f} {:.1f}", plot.x(binade.exponent - half), y)
                           : fmt::format("V{:.1f}", y);
      path += fmt::format("H{:.1f}", plot.x(binade.exponent + half));
    }
    if (path.empty()) continue;
    const char* style = negative ? "negative" : "positive";
    plot.add(html(R"(<path class="{}" d="{}"/>)", style, path));
    caption += legend_key(style, negative ? "negative inputs" : "positive inputs");
  }
  return figure_of(plot, "Largest error against the exponent of the input", caption);
}

Html histogram_spark(std::span<const Index> histogram) {
  std::vector<double> counts(kUlpClassesInSpark);
  for (Index i = 0; i < std::ssize(histogram); ++i)
    counts[std::min(i, kUlpClassesInSpark - 1)] += static_cast<double>(histogram[i]);
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  if (total == 0) return {};
  std::string path;
  for (Index i = 0; i < kUlpClassesInSpark; ++i) {
    if (counts[i] > 0) add_spark_bar(path, i, std::log1p(counts[i]) / std::log1p(total));
  }
  return spark_of(html(R"(<path class="good" d="{}"/>)", path), kUlpClassesInSpark,
                  percent_text(counts[0] / total) + " within 0.5 ULP");
}

Html row_spark(const bench::ErrorFigures& errors) {
  if (errors.by_row.size() < 2) return {};
  const Scale height{.low = kSmallestErrorShown, .high = 1, .is_log = true};
  const Index buckets = std::ssize(errors.by_row);
  const Index bars = std::min(buckets, kUlpClassesInSpark);
  std::vector<ErrorBand> bands(bars);
  for (Index i = 0; i < buckets; ++i)
    bands[i * bars / buckets].merge(
        {.max_share = errors.by_row[i].budget_share, .bad = errors.by_row[i].bad_elements});
  std::string good;
  std::string bad;
  for (Index i = 0; i < bars; ++i)
    add_spark_bar(bands[i].bad > 0 ? bad : good, i,
                  bands[i].bad > 0 ? 1 : height.share_of(bands[i].max_share));
  Html paths = html(R"(<path class="good" d="{}"/>)", good);
  if (!bad.empty()) paths += html(R"(<path class="bad" d="{}"/>)", bad);
  return spark_of(paths, bars, counted(errors.rows, "row"));
}

}  // namespace ulpfuzz
