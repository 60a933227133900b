// Cases in which an operand reaches past 2^31 or 2^32 elements or bytes, where indices of 32 bits wrap round.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {

constexpr double kDefaultGiantShare = 0.2;

enum class Giant {
  sparse,  // few elements, far apart: it takes a moment
  dense,   // billions of elements: it takes seconds on every core
};

struct GiantLimits {
  double device_bytes;
  double host_bytes;
  double seconds;
};

// The modelled time to check a giant on 16 cores.
double giant_seconds(const Harness& harness, const Case& test_case);

// Returns nothing if the target takes no giant within the limits. A `plain` giant has the ordinary layout
// that frameworks send, and reaches past 2^32 elements, and so past every boundary. If it is dense it has a
// model's width, and successive numbers give it each of the target's dtypes, the narrowest first. For an odd
// number, attention's mask is what reaches so far.
std::optional<Case> draw_giant(const Harness& harness, Giant kind, bool plain, const GiantLimits& limits,
                               Random& random, std::size_t number = 0);

// Gives giants their share of a search's time, and the targets their turns. A target's dense giants are plain
// until one has been judged, and every second one is after that.
class GiantSchedule {
 public:
  // In seconds, of the clock or of the model.
  struct Settings {
    double share = 0;
    double elapsed = 0;  // before this schedule began
    double spent = 0;    // of that, on dense giants
    double length = HUGE_VAL;
    double slowness = 1;  // of this machine, against the model
  };

  struct Turn {
    const Harness* harness;
    Case test_case;
    Giant kind;
    bool plain = false;
  };

  GiantSchedule(std::vector<const Harness*> harnesses, const Settings& settings, const GiantLimits& limits,
                std::uint64_t seed);

  // `elapsed` counts from this schedule's beginning.
  std::optional<Turn> take_turn(double elapsed, const std::function<bool(const Harness&)>& rests);
  void charge(const Turn& turn, double seconds, bool was_judged);

 private:
  struct Allowance {
    double spent = 0;
    std::size_t turns = 0;
    std::optional<Turn> next;
    double price = 0;
    bool is_advanced = false;  // `next` need not wait until its price is earned
  };

  // A target's dense, plain giants.
  struct PlainGiants {
    std::size_t drawn = 0;
    bool has_judged = false;
  };

  Allowance& allowance_of(Giant kind) { return allowances_.at(static_cast<std::size_t>(kind)); }
  double earned(Giant kind, double elapsed) const;
  void draw_next(Giant kind, double elapsed);

  std::vector<const Harness*> harnesses_;
  Settings settings_;
  GiantLimits limits_;
  Random random_;
  std::array<Allowance, 2> allowances_;
  std::map<const Harness*, PlainGiants> plain_giants_;
};

}  // namespace ulpfuzz
