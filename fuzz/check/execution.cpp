#include "fuzz/check/execution.hpp"

#include <mutex>

#include "core/fill.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

// Smaller inputs are made on the host sooner than a GPU can be asked for them.
constexpr Index kFewestElementsForGpu = Index{1} << 17;

std::mutex one_at_a_time;

// A library's error may only echo a kernel's fault, which this then throws in its place.
template <class Body>
void run_and_reveal_faults(Queue& queue, Body body) {
  try {
    body();
  } catch (const DeviceFault&) {
    throw;
  } catch (...) {
    queue.synchronize();
    throw;
  }
}

}  // namespace

template <class Body>
void Execution::in_target(Watch::Stage stage, Body body) {
  // The wait for a turn does not count towards the deadline.
  const std::unique_lock turn =
      takes_turns_ ? std::unique_lock(one_at_a_time) : std::unique_lock<std::mutex>();
  InTarget inside(stage, cost_);
  try {
    run_and_reveal_faults(queue_, body);
  } catch (const DeviceFault&) {
    inside.stay();
    throw;
  }
}

Execution::Execution(const Subject& subject, const Case& item, Lane& lane, Arena& arena)
    : item_(item),
      placements_(subject.placements(item)),
      cost_(subject.cost(item)),
      takes_turns_((subject.target().abi.flags & ULPFUZZ_ONE_AT_A_TIME) != 0),
      device_(subject.target().device),
      queue_(lane.queue(device_)),
      arena_(arena),
      call_(subject.target(), item, placements_) {
  if (subject.pipeline() != nullptr)
    throw UnsupportedCase("a pipeline is many calls; minimize cuts it to one");
  in_target(Watch::Stage::prepare, [&] { call_.prepare(lane); });
  arena_.place(placements_, call_.workspace_bytes());
}

Execution::~Execution() {
  if (std::uncaught_exceptions() > 0) return;  // after a fault, the lane must stay on record as it was
  const InTarget inside(Watch::Stage::run, cost_);
  call_.release();
}

void Execution::make_inputs() {
  given_.reset();
  arena_.be_lean_if_large(device_);
  write_inputs();
}

void Execution::take_inputs(const Tensors& given) {
  given_ = given;
  arena_.be_lean_if_large(device_);
  write_inputs();
}

void Execution::write_inputs() {
  const Tensors inputs = arena_.inputs();
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (!is_read(placements_[index].access)) continue;
    if (given_) {
      copy_elements((*given_)[index], inputs[index]);
      continue;
    }
    if (!item_.operands[index].file) generate_input(index, inputs[index]);
    fill_listed_values(item_.operands[index], inputs[index]);
  }
}

void Execution::generate_input(int index, const TensorView& input) {
  const FillPlan plan = plan_fill(item_.operands[index], item_.seed, input.geometry);
  if (queue_.native_stream() != nullptr && plan.count >= kFewestElementsForGpu) {
    arena_.generate_on_device(index, plan);
  } else {
    fill_from_recipe(plan, input.data);
  }
}

std::vector<Launch> Execution::run(Poison poison, Arena::Result result) {
  arena_.upload(poison);
  queue_.take_launches();
  std::vector<Launch> launches;
  in_target(Watch::Stage::run, [&] {
    call_.run(arena_.device_addresses(), arena_.workspace());
    launches = queue_.take_launches();
    arena_.download(result);
    queue_.synchronize();
  });
  arena_.mend_inputs([&] { write_inputs(); });
  return launches;
}

}  // namespace ulpfuzz
