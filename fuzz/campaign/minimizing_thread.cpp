#include <fmt/core.h>

#include "fuzz/campaign/threads.hpp"
#include "minimize/repro_folder.hpp"
#include "worker/spare_workers.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr double kLongestExamination = 120;

// Less would rarely reach the smallest case. A short run makes do with a part of its share.
constexpr double kShortestExamination = 20;
constexpr double kShortestInAnyRun = 1;

// Findings come early, so defects may draw on the share of this much of the time to come.
constexpr double kSecondsOfCredit = 1200;

// Of the time left: the rest is for confirming, and for building the repro.
constexpr double kShareOfTimeLeft = 0.7;

constexpr const char* kUnfinishedMark = ".unfinished";

class Examiner {
 public:
  explicit Examiner(Ledger& ledger) : ledger_(ledger), settings_(ledger.settings) {}

  void run() {
    while (true) {
      auto lock = ledger_.lock();
      if (std::ranges::all_of(ledger_.desks, &Desk::is_closed)) return;
      const double now = ledger_.elapsed();
      const double seconds =
          std::ranges::any_of(ledger_.desks, &Desk::times_a_hang) ? 0 : affordable(now, kSecondsOfCredit);
      const std::optional<Examination> next =
          seconds > 0 ? ledger_.casebook.next_examination(affordable(now, 0) > 0, now) : std::nullopt;
      lock.unlock();
      next ? examine(*next, seconds) : wait_for(10 * kIdleSeconds);
    }
  }

 private:
  // 0 if it would be too little.
  double affordable(double now, double credit) const {
    const bool is_timed = settings_.seconds < kNoTimeLimit;
    const double share = settings_.minimizing_share;
    const double earned = share * std::min(settings_.seconds, now + (is_timed ? credit : 0));
    const double seconds = std::min({kLongestExamination, earned - ledger_.summary.seconds_minimizing,
                                     kShareOfTimeLeft * (settings_.seconds - now)});
    return seconds >= std::clamp(share * settings_.seconds / 4, kShortestInAnyRun, kShortestExamination)
               ? seconds
               : 0;
  }

  void examine(const Examination& examination, double seconds) {
    take_seat(seat_numbered(settings_, examination.seat));
    const double started = monotonic_seconds();
    const std::shared_ptr<void> settle(nullptr, [&](void* /*nothing*/) {
      const auto lock = ledger_.lock();
      ledger_.summary.seconds_minimizing += monotonic_seconds() - started;
      ledger_.minimizing.clear();
    });
    const auto give_up = [&](const std::exception& error) {
      const auto lock = ledger_.lock();
      if (examination.bug)
        ledger_.log_event(
            fmt::format("Not minimised: {}: {}.", examination.record.path.string(), error.what()));
    };
    try {
      minimize_and_record(examination, seconds);
    } catch (const NotReproduced& error) {
      give_up(error);
    } catch (const InputError& error) {
      give_up(error);
    } catch (const EnvironmentError& error) {
      give_up(error);
    } catch (const fs::filesystem_error& error) {
      give_up(error);
    }
  }

  void minimize_and_record(const Examination& examination, double seconds) {
    const Record record = examination.bug ? read_record(examination.record.path) : examination.record;
    auto lock = ledger_.lock();
    ledger_.minimizing = record.item.target;
    lock.unlock();
    SpareWorkers spares;
    Minimum minimum =
        minimize(record, {seconds, settings_.deadline, [](std::string_view, const Case&, Index) {}});
    throw_if_interrupted();
    const Finding& smallest = minimum.finding;
    // A pipeline is cut to one op, whose needs say nothing of the pipeline's cases.
    const bool is_smallest = minimum.is_smallest && smallest.item.target == record.item.target;
    const Traits needs = traits_of(smallest.item, smallest.launches);

    std::optional<std::size_t> bug = examination.bug;
    lock.lock();
    if (!bug) {
      if (!is_smallest || !ledger_.casebook.is_new_bug(examination.group, needs)) return;
      bug = ledger_.add_finding(smallest, examination.seat);
    }
    if (is_smallest) ledger_.casebook.add_needs(examination.group, *bug, needs);
    const fs::path path = new_repro_folder(ledger_.casebook.file_of(examination.group, *bug));
    lock.unlock();

    const ReproFolder folder = write_repro_folder(minimum, path, settings_.deadline, true);
    if (folder.interrupted) {
      fs::remove_all(path);  // a resumed run does it again
      throw Interrupted();
    }
    fs::remove(path / kUnfinishedMark);
    lock.lock();
    ledger_.casebook.set_minimized(
        examination.group, *bug,
        {path.filename(), folder.failing.source.filename(), folder.failing.run.shows_bug(),
         minimum.explanation.summary(), is_smallest, needs});
    ledger_.checkpoint();
    ledger_.log_event(fmt::format("Minimised into {}: {}.", path.string(), minimum.explanation.summary()));
  }

  // Only one that was cut short is replaced. Any other may hold a person's notes.
  fs::path new_repro_folder(const fs::path& finding) const {
    const std::string name = finding.stem();
    if (name.empty()) throw EnvironmentError("its finding was not saved");
    fs::path path = settings_.folder / "repros" / name;
    for (int number = 2; fs::exists(path) && !fs::exists(path / kUnfinishedMark); ++number)
      path.replace_filename(fmt::format("{}.{}", name, number));
    fs::remove_all(path);
    write_file_atomically(path / kUnfinishedMark, "");
    return path;
  }

  Ledger& ledger_;
  const CampaignSettings& settings_;
};

}  // namespace

void keep_minimizing(Ledger& ledger) { Examiner(ledger).run(); }

}  // namespace ulpfuzz
