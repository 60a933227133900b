#include "minimize/repro/repro_source.hpp"

#include <fmt/format.h>

#include "core/files.hpp"
#include "kernels/runtime/status.hpp"
#include "minimize/repro/call_text.hpp"
#include "minimize/repro/expectation.hpp"
#include "minimize/repro/python_repro.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGarbageParameters = "int old_output, int old_workspace, int padding";

constexpr std::string_view kFindDifference =
    "while (i + 1 < got.size() && same_bits(got[i], expected[i])) ++i;\n";

std::string garbage_arguments(Poison poison) {
  return fmt::format("{:#x}, {:#x}, {:#x}", static_cast<int>(poison.output),
                     static_cast<int>(poison.workspace), static_cast<int>(poison.padding));
}

// A one-line comment. Newlines and backslashes are blanked, so that it cannot spill into the next line.
std::string comment(std::string text) {
  for (char& letter : text) {
    if (static_cast<unsigned char>(letter) < ' ' || letter == '\\') letter = ' ';
  }
  return "// " + text + "\n";
}

std::string function(const std::string& head, const std::string& body) {
  return head + " {\n" + wrapped(body, 2) + "}\n\n";
}

class ReproWriter {
 public:
  ReproWriter(const Harness& harness, const Case& test_case, const Violation& violation,
              const fs::path& folder, const ReproSettings& settings)
      : harness_(harness),
        case_(test_case),
        violation_(violation),
        settings_(settings),
        folder_(folder),
        on_gpu_(harness_.target().device == DeviceKind::gpu),
        call_(harness_, test_case, context_, style(), file_stem("")) {
    add_definitions_of(call_);
  }

  fs::path write() {
    const std::string first = earlier_calls();
    const std::string program = main_function(first + test());
    const std::string source = standalone_source(definitions_, program, harness_.target().device);
    const fs::path path = folder_ / (settings_.name + (on_gpu_ ? ".cu" : ".cpp"));
    write_file_atomically(path, heading(path) + source);
    return path;
  }

 private:
  bool repeats() const { return settings_.attempts > 1 && violation_.kind != Kind::nondeterministic; }
  int output() const { return case_.operand_number(violation_.operand); }

  // Two targets whose texts only overlap rely on the include guards in them.
  void add_definitions_of(const CallText& call) {
    const std::string& text = call.source().definitions;
    if (definitions_.find(text) == std::string::npos) definitions_ += text + "\n";
  }

  OperandStyle style() const {
    const bool guarded = violation_.kind == Kind::memory;
    const bool named = guarded || repeats() || violation_.kind == Kind::nondeterministic;
    const auto shares = [&](const EarlierCall& call) { return shares_memory(harness_, call, case_); };
    return {harness_.target().device, named, guarded,
            !named && std::ranges::any_of(settings_.earlier, shares), guard_page_in(violation_.symptom)};
  }

  // Defines a function for each earlier call, and returns the statements that call them. Their memory is
  // never freed.
  std::string earlier_calls() {
    require_few(settings_.earlier);
    if (style().reuses_memory) {
      std::vector<std::string> buffers;
      for (int index = 0; index < harness_.op().operand_count(); ++index) {
        if (harness_.op().access(case_, index) != Access::absent)
          buffers.push_back("*" + case_.operands[index].name + "_buffer");
      }
      functions_ += fmt::format("void {};\n\n", fmt::join(buffers, ", "));
    }
    std::string statements;
    for (std::size_t i = 0; i < settings_.earlier.size(); ++i) {
      const EarlierCall& earlier = settings_.earlier[i];
      const std::string name = earlier_call_name(settings_.earlier, i);
      const CallText call(harness_for(earlier.test_case.target), earlier.test_case, context_,
                          {.device = harness_.target().device,
                           .reuses_memory = style().reuses_memory && shares_memory(harness_, earlier, case_)},
                          file_stem(name + "_"));
      add_definitions_of(call);
      functions_ +=
          function("void " + name + "()",
                   call.setup_and_call() + (on_gpu_ ? "must_succeed(cudaDeviceSynchronize());\n" : ""));
      statements += (earlier.times > 1 ? fmt::format("for (long i = 0; i < {}; ++i) ", earlier.times) : "") +
                    name + "();\n";
    }
    return statements.empty() ? "" : statements + "// Without that, this call is right.\n";
  }

  fs::path file_stem(const std::string& part) const {
    return folder_ / ((settings_.passing ? settings_.name + "_" : "") + part);
  }

  std::string heading(const fs::path& path) const {
    const std::string& flags = call_.source().flags;
    const bool has_kernels =
        definitions_.find("__global__") != std::string::npos && flags.find("-arch") == std::string::npos;
    const char* compiler = !on_gpu_      ? "g++ -O1 -ffp-contract=off"
                           : has_kernels ? "nvcc -arch=native"
                                         : "nvcc";
    std::string text =
        comment(fmt::format("{0} -std=c++20 {1} -o {2}{3}{4} && ./{2}", compiler, path.filename().string(),
                            settings_.name, flags.empty() ? "" : " ", flags));
    // The user's flags are for the module alone: fast math would break the test.
    if (calls_module(call_.source()))
      text.insert(text.find(' ') + 1, carry_module(harness_.target(), folder_));
    text += comment(repro_title(case_, violation_, settings_));
    for (const std::string& remark : settings_.remarks) text += comment(remark);
    return text;
  }

  // The statements that print the verdict and return. The test before them must have declared `right`.
  std::string verdict(const std::string& format, const std::string& arguments) const {
    return fmt::format(
        "{}std::printf(\"{}: %s\\n\", {}right ? \"right\" : \"{}\");\nreturn right ? 0 : {};\n",
        repeats() ? "if (right && !is_last) return 0;\n" : "", format,
        arguments.empty() ? "" : arguments + ", ", kReproVerdict, kReproShowsBug);
  }

  std::string number_format() const {
    return case_.operand(violation_.operand).dtype == DType::f64 ? "%.17g" : "%.9g";
  }

  std::string main_function(std::string body) {
    if (repeats()) {
      functions_ += function("int attempt(bool is_last)", body);
      body = fmt::format(
          "// The failure does not show every time.\n"
          "for (int left = {}; left > 0; --left)\n  if (attempt(left == 1) != 0) return {};\nreturn 0;\n",
          settings_.attempts, kReproShowsBug);
    }
    return functions_ + "int main() try {\n" + wrapped(body, 2) +
           "} catch (const std::exception& error) {\n  return std::puts(error.what()), 2;\n}\n";
  }

  std::string test() {
    if (violation_.symptom == kSideStreamSymptom)
      throw UnsupportedCase(
          "no result shows reliably that a stream is not waited for; `ulpfuzz replay` does");
    switch (violation_.kind) {
      case Kind::crash:
      case Kind::hang: return test_that_it_returns();
      case Kind::batch_dependent: return test_row_alone();
      case Kind::nondeterministic: return test_runs_agree();
      case Kind::memory: return is_stray_write(violation_) ? test_other_memory() : test_for_a_leak();
      default: return test_element();
    }
  }

  std::string test_element() {
    const ExpectedElement worst =
        expected_element(harness_.op(), case_, violation_, settings_, call_.contract(), call_.inputs(),
                         [&] { return call_.run(); });
    std::vector<std::string> ways;
    for (const double value : worst.out_of_range)
      ways.push_back(std::isnan(value) ? "got != got" : "got == " + number_literal(value, DType::f64));
    if (std::isfinite(worst.value)) {
      ways.push_back(std::isfinite(worst.allowed)
                         ? "std::fabs(got - expected) <= " + number_literal(worst.allowed, DType::f64)
                         : "std::isfinite(got)");
    }
    const std::string right = fmt::format("{}", fmt::join(ways, " || "));
    return call_.setup_and_call() + call_.fetch_element(output(), worst.at) + call_.release() +
           fmt::format("const double got = {}, expected = {};\nconst bool right = {};\n",
                       call_.operand(output()).widened("element"), number_literal(worst.value, DType::f64),
                       right) +
           verdict(fmt::format("{0}{1}: got {2}, expected {2}", violation_.operand,
                               describe_coordinates(worst.at), number_format()),
                   "got, expected");
  }

  // Declares `result`, the output's elements in row-major order.
  std::string fetch_result() const {
    const OperandSource& result = call_.operand(output());
    if (result.placement().geometry.span() == 0) throw UnsupportedCase("the output is empty");
    return CallText::fetch_all(result.name()) + "std::vector<double> result;\n" +
           result.for_each("result.push_back(" + result.widened("after[@]") + ");");
  }

  std::string difference_format() const {
    return fmt::format("element %zu of {0}: got {1}, expected {1}", violation_.operand, number_format());
  }

  // Two runs, with different garbage in the memory that the call should not read.
  std::string test_for_a_leak() {
    const bool fills_shared = violation_.symptom == kSharedMemorySymptom && on_gpu_;
    const std::string call = call_.setup() + (fills_shared ? "fill_shared_memory(old_output);\n" : "") +
                             call_.source().statement + "\n";
    functions_ += function(fmt::format("std::vector<double> run_once({})", kGarbageParameters),
                           call + fetch_result() + call_.release() + "return result;\n");
    return fmt::format(
               "const auto got = run_once({}), expected = run_once({});\nstd::size_t i = 0;\n{}"
               "const bool right = same_bits(got[i], expected[i]);\n",
               garbage_arguments(kNanPoison), garbage_arguments(kFinitePoison), kFindDifference) +
           verdict(difference_format() + " as with other garbage in unused memory", "i, got[i], expected[i]");
  }

  // Every run uses the same memory, as in a check, because a race may not show on pages that are new to the
  // device.
  std::string test_runs_agree() const {
    return fmt::format(
               "{}const auto run_once = [&] {{\n{}}};\n"
               "const auto expected = run_once();\nauto got = expected;\nstd::size_t i = 0;\nint run = 1;\n"
               "bool right = true;\nfor (; right && run < {}; ++run) {{\n  got = run_once();\n  i = 0;\n  {}"
               "  right = same_bits(got[i], expected[i]);\n}}\n",
               call_.setup(),
               wrapped(
                   call_.restore() + call_.source().statement + "\n" + fetch_result() + "return result;\n",
                   2),
               runs_to_compare(settings_), kFindDifference) +
           verdict("run %d, " + difference_format() + " as in run 1", "run, i, got[i], expected[i]");
  }

  // Guard bands, gaps and inputs must keep their bytes.
  std::string test_other_memory() {
    const bool in_workspace = violation_.operand.empty();
    if (in_workspace && call_.workspace_bytes() == 0) throw UnsupportedCase("there is no workspace");
    const std::string name = in_workspace ? "workspace" : violation_.operand;
    std::string body = call_.setup_and_call() + CallText::fetch_all(name) + call_.release();
    std::string got = "after[i]";
    std::string expected = name + "_host[i]";
    Index lead = call_.workspace_guard();
    if (in_workspace) {
      body += fmt::format("std::memcpy(&workspace_host[{0}], &after[{0}], {1});\n", lead,
                          call_.workspace_bytes());
    } else {
      const OperandSource& operand = call_.operand(output());
      if (is_written(operand.placement().access))
        body += operand.for_each(name + "_host[@] = after[@];  // these it may write");
      got = operand.widened(got);
      expected = operand.widened(expected);
      lead = operand.lead();
    }
    body += fmt::format(
        "for (std::int64_t i = 0; i < std::int64_t(after.size()); ++i) {{\n"
        "  if (std::memcmp(&after[i], &{0}_host[i], sizeof after[i]) == 0) continue;\n"
        "  std::printf(\"%ld elements from the start of {0}: got %g, expected %g as before the call\\n\",\n"
        "              long(i - {1}), double({2}), double({3}));\n"
        "  return false;\n}}\nreturn true;\n",
        name, lead, got, expected);
    functions_ += function(fmt::format("bool leaves_memory_alone({})", kGarbageParameters), body);
    return fmt::format("const bool right = leaves_memory_alone({}) && leaves_memory_alone({});\n",
                       garbage_arguments(kFinitePoison), garbage_arguments(kNanPoison)) +
           verdict("memory that the call may not write", "");
  }

  std::string test_row_alone() {
    const RowAlone alone = row_alone(harness_.op(), case_, violation_);
    const CallText call_alone(harness_, alone.test_case, context_, style(), file_stem("alone_"), &call_,
                              alone.row);
    add_definitions_of(call_alone);
    const auto define = [&](const char* head, const CallText& call, const Axes& element) {
      functions_ +=
          function(head, call.setup_and_call() + call.fetch_element(output(), element) + call.release() +
                             "return " + call.operand(output()).widened("element") + ";\n");
    };
    define("double in_the_batch()", call_, alone.at);
    define("double computed_alone()", call_alone, alone.at_alone);
    return "const double got = in_the_batch(), expected = computed_alone();\n"
           "const bool right = same_bits(got, expected);\n" +
           verdict(fmt::format("{0}{1}: got {2}, expected {2} as alone", violation_.operand,
                               describe_coordinates(alone.at), number_format()),
                   "got, expected");
  }

  std::string test_that_it_returns() {
    const bool hangs = violation_.kind == Kind::hang;
    const Index seconds = seconds_until_hang(harness_, case_, settings_);
    functions_ +=
        function("void give_up(int)",
                 fmt::format("const char text[] = \"got {}, expected the call to return: {}\\n\";\n"
                             "_exit(write(1, text, sizeof text - 1) < 0 ? 2 : {});\n",
                             hangs ? fmt::format("no result in {} s", seconds) : "a fatal signal or exit",
                             kReproVerdict, kReproShowsBug));
    std::string text = call_.setup();
    const bool exits = violation_.summary.find("exits with status") != std::string::npos;
    if (exits)
      text += "static bool in_call;\nin_call = true;\nstd::atexit([] { if (in_call) give_up(0); });\n";
    text += hangs ? fmt::format("std::signal(SIGALRM, give_up);\nalarm({});\n", seconds)
                  : "for (const int fatal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL}) std::signal(fatal, "
                    "give_up);\n";
    const std::string call = call_.source().statement +
                             (on_gpu_ ? "\nmust_succeed(cudaDeviceSynchronize());\n" : "\n") +
                             (exits ? "in_call = false;\n" : "");
    if (hangs) {
      text += call + "alarm(0);\n";
    } else {
      text += fmt::format(
          "try {{\n{}}} catch (const std::exception& error) {{\n"
          "  std::printf(\"got \\\"%s\\\", expected the call to return: {}\\n\", error.what());\n  return "
          "{};\n}}\n",
          wrapped(call, 2), kReproVerdict, kReproShowsBug);
    }
    return text + call_.release() + (repeats() ? "if (is_last) " : "") +
           "std::puts(\"the call returned: right\");\nreturn 0;\n";
  }

  const Harness& harness_;
  const Case& case_;
  const Violation& violation_;
  const ReproSettings& settings_;
  fs::path folder_;
  bool on_gpu_;
  StreamContext context_;
  CallText call_;
  std::string definitions_;
  std::string functions_;
};

}  // namespace

fs::path write_repro(const Case& test_case, const Violation& violation, const fs::path& folder,
                     const ReproSettings& settings) {
  if (is_pipeline(test_case))
    throw UnsupportedCase("a pipeline has no single call; `minimize` cuts it to one op");
  const Harness& harness = harness_for(test_case.target);
  if (harness.target().worker_kind == WorkerKind::python)
    return write_python_repro(harness, test_case, violation, folder, settings);
  return ReproWriter(harness, test_case, violation, folder, settings).write();
}

}  // namespace ulpfuzz
