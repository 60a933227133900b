#include "worker/case_recorder.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <nlohmann/json.hpp>
#include <tuple>

#include "core/case_json.hpp"

namespace ulpfuzz {
namespace {

constexpr int kSlots = 1 + kMostLanes + background_lanes_for(kMostLanes);

// A plain kernel on one thread may be this many times slower than the model of a whole check.
constexpr double kSlowestOverModel = 30;

// A library may load or compile its kernels on first use, and a reference may wait for other lanes.
constexpr double kPreparationFactor = 6;

// A call has stalled once it is past its modelled time by this share of its deadlines, and by these seconds.
constexpr double kShareOfDeadlineToStall = 0.2;
constexpr double kLeastSecondsToStall = 2;

// A call that is compiling asks for more time far more often than this.
constexpr double kSecondsBetweenPostponements = 0.5;

// State is often set by a process's first calls, so those are never overwritten.
constexpr Index kFirstCasesLogged = 512;
constexpr Index kLatestCasesLogged = 3584;

}  // namespace

struct CaseRecorder::Slot {
  std::atomic<double> entered;    // 0 outside the target's code
  std::atomic<double> due;        // the call's deadline; 0 outside the target's code
  std::atomic<double> modelled;   // the seconds of that deadline that the call's size has earned
  std::atomic<double> postponed;  // when the call last asked for more time; else 0
  std::atomic<Index> call;
  std::atomic<bool> in_reference;
  std::atomic<bool> has_guard_page;
  std::atomic<GuardPage> guard_page;
  std::atomic<std::size_t> length;
  std::array<char, kLongestInput> text;
  static_assert(std::atomic<double>::is_always_lock_free);

  bool is_stalled(double since) const {
    const double began = std::max(entered.load(), postponed.load());
    const double patience =
        std::max(kLeastSecondsToStall, kShareOfDeadlineToStall * (due - began - modelled));
    return entered > 0 && monotonic_seconds() > std::max(began, since) + modelled + patience;
  }
};

struct CaseRecorder::Log {
  struct Entry {
    std::atomic<std::size_t> length;
    std::array<char, kLongestInput> text;
  };

  std::atomic<Index> count;
  std::array<Entry, kFirstCasesLogged + kLatestCasesLogged> entries;

  Entry& entry(Index number) {
    return entries[number < kFirstCasesLogged
                       ? number
                       : kFirstCasesLogged + (number - kFirstCasesLogged) % kLatestCasesLogged];
  }
};

CaseRecorder::CaseRecorder() : CaseRecorder(Descriptor(memfd_create("ulpfuzz-cases", MFD_CLOEXEC))) {}

CaseRecorder::CaseRecorder(Descriptor memory) : memory_(std::move(memory)) {
  constexpr std::size_t kBytes = sizeof(Slot) * kSlots + sizeof(Log);
  const bool is_sized = memory_.valid() && ftruncate(memory_.get(), kBytes) == 0;
  void* start =
      is_sized ? mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), 0) : MAP_FAILED;
  if (start == MAP_FAILED) throw EnvironmentError("cannot share memory with a worker: " + errno_message());
  slots_ = {static_cast<Slot*>(start), [](Slot* slots) { munmap(slots, kBytes); }};
  log_ = reinterpret_cast<Log*>(slots_.get() + kSlots);
}

CaseRecorder::CurrentCase::CurrentCase(CaseRecorder& recorder, int lane, double deadline)
    : slot_(recorder.slots_[lane]), log_(*recorder.log_), deadline_(deadline) {
  set_on_this_thread(this);
}

CaseRecorder::CurrentCase::~CurrentCase() {
  set_on_this_thread(nullptr);
  slot_.length = 0;
}

void CaseRecorder::CurrentCase::note(std::string_view case_text) {
  slot_.length = 0;  // another lane may end the process halfway through the copy
  slot_.call = 0;
  slot_.length = case_text.copy(slot_.text.data(), slot_.text.size());
}

void CaseRecorder::CurrentCase::begin(std::string_view case_text) {
  note(case_text);
  has_begun_ = true;
  Log::Entry& entry = log_.entry(log_.count++);
  entry.length = case_text.copy(entry.text.data(), entry.text.size());
}

void CaseRecorder::CurrentCase::consider(const Case& test_case) {
  if (!has_begun_) note(compact_text(to_json(test_case)));
}

void CaseRecorder::CurrentCase::enter_call(Index call) { slot_.call = call; }

void CaseRecorder::CurrentCase::note_guard_page(GuardPage page) {
  slot_.guard_page = page;
  slot_.has_guard_page = true;
}

void CaseRecorder::CurrentCase::enter_target(Stage stage, double cost) {
  const double now = monotonic_seconds();
  slot_.in_reference = stage == Stage::reference;
  slot_.modelled = cost * 1e-9 * kSlowestOverModel;
  slot_.postponed = 0;
  slot_.entered = now;
  slot_.due = now + deadline_ * (stage == Stage::run ? 1 : kPreparationFactor) + slot_.modelled;
}

void CaseRecorder::CurrentCase::leave_target() {
  slot_.due = 0;
  slot_.entered = 0;
  slot_.has_guard_page = false;
}

void CaseRecorder::CurrentCase::postpone(double deadlines) {
  slot_.postponed = monotonic_seconds();
  const double later = slot_.postponed + deadline_ * deadlines;
  for (double due = slot_.due; due > 0 && due < later && !slot_.due.compare_exchange_weak(due, later);) {
  }
}

bool CaseRecorder::overdue(double since) const {
  const double now = monotonic_seconds();
  return std::any_of(slots_.get(), slots_.get() + kSlots, [&](const Slot& slot) {
    const double entered = slot.entered;
    const double due = slot.due;
    return entered > 0 && due > entered && due + std::max(0.0, since - entered) < now;
  });
}

double CaseRecorder::earliest_entry() const {
  double earliest = 0;
  for (int lane = 0; lane < kSlots; ++lane) {
    const double entered = slots_[lane].entered;
    if (entered > 0 && (earliest == 0 || entered < earliest)) earliest = entered;
  }
  return earliest;
}

std::vector<CaseRecorder::Suspect> CaseRecorder::suspects(double since) const {
  std::vector<const Slot*> running;
  for (int lane = 0; lane < kSlots; ++lane) {
    if (slots_[lane].length > 0) running.push_back(&slots_[lane]);
  }
  std::ranges::sort(running, {}, [](const Slot* slot) {
    return std::tuple(slot->entered == 0, slot->in_reference.load(), slot->entered.load());
  });
  std::vector<Suspect> found;
  found.reserve(running.size());
  for (const Slot* slot : running) {
    found.push_back({{slot->text.data(), std::min(slot->length.load(), slot->text.size())},
                     slot->entered > 0,
                     slot->due - slot->entered,
                     slot->call,
                     slot->entered > 0 && slot->in_reference,
                     slot->due > 0 && slot->due < monotonic_seconds(),
                     slot->is_stalled(since),
                     slot->has_guard_page ? std::optional(slot->guard_page.load()) : std::nullopt});
  }
  return found;
}

bool CaseRecorder::is_compiling() const {
  const double lately = monotonic_seconds() - kSecondsBetweenPostponements;
  return std::any_of(slots_.get(), slots_.get() + kSlots,
                     [&](const Slot& slot) { return slot.entered > 0 && slot.postponed > lately; });
}

Index CaseRecorder::cases_begun() const { return log_->count; }

CaseHistory CaseRecorder::history_before(std::string_view case_text) const {
  CaseHistory history{.count = cases_begun()};
  for (Index number = 0; number < history.count; ++number) {
    if (number == kFirstCasesLogged) number = std::max(number, history.count - kLatestCasesLogged);
    const Log::Entry& entry = log_->entry(number);
    history.cases.emplace_back(entry.text.data(), std::min(entry.length.load(), entry.text.size()));
  }
  const auto last = std::find(history.cases.rbegin(), history.cases.rend(), case_text);
  if (last != history.cases.rend()) history.cases.erase(std::prev(last.base()), history.cases.end());
  return history;
}

}  // namespace ulpfuzz
