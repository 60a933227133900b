#include "tests/support/host_screen.hpp"

#include "reference/ops/screens.hpp"

namespace ulpfuzz::test {
namespace {

template <class Screened>
void run_in_loops(const ScreenJob& job) {
  const auto& constants = *reinterpret_cast<const typename Screened::Constants*>(job.constants);
  const auto in_pass = [&](int pass, Index thread, Index threads) {
    ScreenTables tables(job.tables, pass, pass >= 0 && job.plan.tables.at(pass).in_blocks, thread, threads);
    return Screened(constants, job.inputs, tables, job.program.variant);
  };
  for (int pass = 0; pass < job.plan.table_count; ++pass) {
    const Index threads = job.plan.tables.at(pass).in_blocks ? 2 * kScreenBlock : 3;
    for (Index thread = 0; thread < threads; ++thread) in_pass(pass, thread, threads);
  }
  const Screened screened = in_pass(ScreenTables::kJudging, 0, 1);
  for (const ScreenOutput& output : job.outputs) {
    ScreenTally& tally = job.tallies[output.operand];
    for (Index first = 0; first < output.size; first += kGroupElements) {
      bool exceeds_typical = false;
      double surplus = 0;
      for (Index position = first; position < std::min(first + kGroupElements, output.size); ++position) {
        const Expected<double> expected = screened.expect(output.operand, position);
        if (position == output.sampled) tally.sample = expected;
        const GroupShare share = output.screen(position, output.at(position), expected, tally.accuracy,
                                               tally.doubts, tally.failures);
        exceeds_typical = exceeds_typical || share.exceeds_typical;
        surplus += share.surplus();
      }
      tally.doubts += exceeds_typical && !(surplus <= 0) ? 1 : 0;
    }
    const ScreenStretches& stretches = output.stretches;
    for (Index number = 0; number < stretches.count; ++number) {
      stretches.tallies[number] = {};
      for (Index position = stretches.bounds[number]; position < stretches.bounds[number + 1]; ++position) {
        const double ulp = output.add_error(position, stretches.tallies[number]);
        if (ulp != ErrorTally::kExcused) stretches.histogram->add(ulp);
      }
    }
  }
}

}  // namespace

ScreenPlan HostScreen::plan(const ScreenProgram& program, const PlainCase& inputs) const {
  return ops::Screens::plan(program, inputs);
}

void HostScreen::launch(const ScreenJob& job, Queue& /*queue*/) const {
  ops::Screens::visit(job.program, [&]<class Screened>(std::type_identity<Screened> /*type*/) {
    run_in_loops<Screened>(job);
  });
}

}  // namespace ulpfuzz::test
