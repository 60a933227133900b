// Cases in which an operand reaches past 2^31 or 2^32 elements or bytes, where indices of 32 bits wrap round.
#pragma once

#include <optional>

#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {

constexpr double kDefaultGiantShare = 0.2;

enum class Giant {
  sparse,  // few elements, far apart: it takes a moment
  dense,   // that many elements: it takes seconds on every core
};

struct GiantLimits {
  double device_bytes;
  double host_bytes;
  double seconds;
};

// A model, for 16 cores.
double giant_seconds(const Subject& subject, const Case& item);

// Nothing if the target takes none within the limits. A `plain` one is as frameworks send them, and passes
// the furthest boundary, and so all of them.
std::optional<Case> draw_giant(const Subject& subject, Giant kind, bool plain, const GiantLimits& limits,
                               Random& random);

// Gives giants their share of a search's time, and the targets their turns.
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
    const Subject* subject;
    Case item;
    Giant kind;
  };

  GiantSchedule(std::vector<const Subject*> subjects, const Settings& settings, const GiantLimits& limits,
                std::uint64_t seed);

  // `elapsed` counts from this schedule's beginning.
  std::optional<Turn> take_turn(double elapsed, const std::function<bool(const Subject&)>& rests);
  void charge(Giant kind, double seconds) { purse_of(kind).spent += seconds; }

 private:
  struct Purse {
    double spent = 0;
    std::size_t turns = 0;
    std::optional<Turn> next;
    double price = 0;
  };

  Purse& purse_of(Giant kind) { return purses_.at(static_cast<std::size_t>(kind)); }
  double earned(Giant kind, double elapsed) const;
  void draw_next(Giant kind);

  std::vector<const Subject*> subjects_;
  Settings settings_;
  GiantLimits limits_;
  Random random_;
  std::array<Purse, 2> purses_;
};

}  // namespace ulpfuzz
