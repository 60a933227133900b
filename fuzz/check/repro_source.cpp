#include "fuzz/check/repro_source.hpp"

#include <fmt/format.h>

#include "core/files.hpp"
#include "core/names.hpp"
#include "fuzz/check/execution.hpp"
#include "fuzz/check/finding_text.hpp"

namespace ulpfuzz {
namespace {

constexpr std::string_view kViewText =
#include "kernels/api/ulpfuzz/view.hpp.text"
    ;

constexpr std::string_view kHostMemory = R"(
static char* allocate(std::size_t bytes) { return static_cast<char*>(std::aligned_alloc(256, (bytes / 256 + 1) * 256)); }
static void copy(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }
)";

constexpr std::string_view kDeviceMemory = R"(
#include <cuda_runtime.h>
static void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}
static char* allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes + 1));
  return static_cast<char*>(memory);
}
static void copy(void* to, const void* from, std::size_t bytes) { check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault)); }
)";

constexpr std::string_view kHelpers = R"(
// An output has no file, and starts as NaN.
static void* load(const char* file, std::size_t offset, std::size_t bytes) {
  std::string content(bytes, '\xff');
  if (file && !std::ifstream(file, std::ios::binary).read(content.data(), bytes)) {
    throw std::runtime_error(std::string("cannot read ") + file + "; run this in its folder");
  }
  char* memory = allocate(offset + bytes) + offset;
  copy(memory, content.data(), bytes);
  return memory;
}

static double fetch(const View& tensor, std::int64_t element, int exponent_bits, int fraction_bits) {
  const int width = 1 + exponent_bits + fraction_bits, top = (1 << exponent_bits) - 1;
  std::uint64_t bits = 0;
  copy(&bits, static_cast<char*>(tensor.data) + element * (width / 8), width / 8);
  const std::uint64_t one = 1ull << fraction_bits, fraction = bits % one;
  const int field = bits / one & top;
  double value = std::ldexp(field ? one + fraction : 2 * fraction, field - top / 2 - fraction_bits);
  if (field == top && (exponent_bits != 4 || fraction == 7)) value = fraction ? NAN : INFINITY;
  return bits >> (width - 1) ? -value : value;
}
)";

std::string literal(double value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "-INFINITY";
  return fmt::format("{:#}", value);
}

std::string commented(std::string_view text) {
  std::string result;
  for (const std::string& row : split(text, '\n')) result += "// " + row + "\n";
  return result;
}

// Also writes the operand's file.
std::string declare_operand(const std::string& name, const Placement& placement, const TensorView& tensor,
                            const std::filesystem::path& folder) {
  if (placement.access == Access::absent) return fmt::format("  const View {}{{}};\n", name);
  const Index bytes = placement.geometry.span() * size_of(placement.dtype);
  if (is_read(placement.access)) {
    write_file_atomically(folder / (name + ".bin"),
                          {reinterpret_cast<const char*>(tensor.data), static_cast<std::size_t>(bytes)});
  }
  const auto list = [](const Axes& axes) {
    return fmt::format("{{{}}}", fmt::join(axes.begin(), axes.end(), ", "));
  };
  return fmt::format("  const View {}{{load({}, {}, {}), {}, {}}};  // {}\n", name,
                     is_read(placement.access) ? "\"" + name + ".bin\"" : "nullptr",
                     placement.offset * size_of(placement.dtype), bytes, list(placement.geometry.shape),
                     list(placement.geometry.strides), name_of(placement.dtype));
}

std::string test_element(const Violation& violation, const Placement& placement) {
  const WorstElement& worst = violation.worst.value();
  const Format format = format_of(placement.dtype);
  return fmt::format(R"(  const double got = fetch({0}, {1}, {2}, {3}), expected = {4}, allowed = {5};
  const bool right = got == expected || std::fabs(got - expected) <= allowed || (got != got && expected != expected);
  std::printf("{0}{6}: got %.17g, expected %.17g: %s\n", got, expected, right ? "right" : "WRONG");
  return right ? 0 : 1;
)",
                     violation.operand, placement.geometry.offset_of(worst.at), format.exponent_bits,
                     format.fraction_bits, literal(worst.expected), literal(worst.allowed),
                     describe_coordinates(worst.at));
}

}  // namespace

bool has_repro(const Violation& violation) {
  return violation.worst && !violation.worst->expected_text.empty();
}

std::filesystem::path write_repro(const Case& item, const Violation& violation,
                                  const std::filesystem::path& folder) {
  const Subject& subject = subject_named(item.target);
  const bool on_gpu = subject.target().device == DeviceKind::cuda;
  Lane lane;
  Arena arena(lane.queue(subject.target().device));
  Execution execution(subject, item, lane, arena);
  const CallSource call = execution.source();
  execution.make_inputs();
  arena.upload(kNanPoison);  // for the gaps between elements
  lane.queue(subject.target().device).synchronize();

  const std::string file = on_gpu ? "repro.cu" : "repro.cpp";
  std::string text =
      fmt::format("// {} -std=c++17 -O2 {} -o repro{}{} && ./repro\n//\n",
                  on_gpu ? "nvcc" : "g++ -ffp-contract=off", file, call.flags.empty() ? "" : " ", call.flags);
  text += commented(describe_finding({item, violation}, ""));
  for (const char* header : {"cmath", "cstdio", "cstdlib", "cstring", "fstream", "string"})
    text += fmt::format("#include <{}>\n", header);
  text += fmt::format("{}\n{}\nusing namespace ulpfuzz::api;\n{}{}\nint main() try {{\n", kViewText,
                      call.definitions, on_gpu ? kDeviceMemory : kHostMemory, kHelpers);

  const Placements placements = subject.placements(item);
  const Tensors inputs = arena.inputs();
  std::string test;
  for (std::size_t i = 0; i < placements.size(); ++i) {
    text += declare_operand(item.operands[i].name, placements[i], inputs[i], folder);
    if (item.operands[i].name == violation.operand) test = test_element(violation, placements[i]);
  }
  text += fmt::format("  [[maybe_unused]] void *workspace = allocate({}), *stream = nullptr;\n  {}\n{}",
                      execution.workspace_bytes(), call.statement, test);
  text +=
      "} catch (const std::exception& error) {\n  std::printf(\"%s\\n\", error.what());\n  return 2;\n}\n";
  write_file_atomically(folder / file, text);
  return folder / file;
}

}  // namespace ulpfuzz
