#include "check/execution.hpp"

#include "check/residency.hpp"
#include "core/arrays/user_array.hpp"
#include "core/fill.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

// Smaller inputs are made on the host sooner than a GPU can be asked for them.
constexpr Index kFewestElementsForGpu = Index{1} << 17;

}  // namespace

Execution::Execution(const Harness& harness, const Case& test_case, StreamContext& context, Arena& arena)
    : case_(test_case),
      device_(harness.target().device),
      queue_(context.queue(device_)),
      arena_(arena),
      call_(harness, test_case, context) {
  // A case that is too large for this is still valid where it can stay on the device.
  if (const double bytes = held_host_bytes(harness, test_case);
      bytes > static_cast<double>(case_memory_limit()))
    throw UnsupportedCase("this needs its tensors in host memory, where they would take " +
                          describe_bytes(bytes));
  arena_.place(call_.placements(), call_.workspace_bytes());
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
    if (!is_read(call_.placements()[index].access)) continue;
    if (given_) {
      copy_elements((*given_)[index], inputs[index]);
      continue;
    }
    if (!case_.operands[index].file) generate_input(index, inputs[index]);
    fill_listed_values(case_.operands[index], inputs[index]);
  }
}

void Execution::generate_input(int index, const TensorView& input) {
  const FillPlan plan = plan_fill(case_.operands[index], case_.seed, input.geometry);
  if (queue_.native_stream() != nullptr && plan.count >= kFewestElementsForGpu) {
    arena_.generate_on_device(index, plan);
  } else {
    fill_from_recipe(plan, input.data);
  }
}

std::vector<Launch> Execution::run(Poison poison, RunResult result) {
  arena_.make_room_for(result);
  arena_.upload(poison);
  std::vector<Launch> launches =
      call_.run(arena_.device_addresses(), arena_.workspace(), [&] { arena_.download(result); });
  arena_.mend_inputs([&] { write_inputs(); });
  return launches;
}

}  // namespace ulpfuzz
