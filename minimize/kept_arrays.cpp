#include "minimize/kept_arrays.hpp"

#include <fmt/core.h>

#include "check/harness.hpp"
#include "core/arrays/npy.hpp"
#include "core/arrays/user_array.hpp"
#include "core/files.hpp"
#include "core/random.hpp"

namespace ulpfuzz {

std::string input_as_npy(const Case& test_case, int index) {
  const Operand& operand = test_case.operands[index];
  const Axes shape = harness_for(test_case.target).op().geometry(test_case, index).shape;
  TensorView tensor{operand.dtype, lay_out(shape, {.broadcast = operand.layout.broadcast})};
  // One extra byte, so that an empty tensor has an address too.
  std::vector<std::byte> bytes(static_cast<std::size_t>(tensor.geometry.span() * size_of(tensor.dtype)) + 1);
  tensor.data = bytes.data();
  fill_operand(operand, test_case.seed, tensor);
  if (operand.file) tensor.geometry.shape = unbroadcast_shape(shape, operand.layout);
  return npy_content(tensor);
}

void keep_arrays_in(const std::filesystem::path& folder, const std::optional<std::string>& prefix,
                    Case& test_case) {
  for (int index = 0; index < std::ssize(test_case.operands); ++index) {
    Operand& operand = test_case.operands[index];
    if (!operand.file) continue;
    const std::string content = input_as_npy(test_case, index);
    const std::string name =
        (prefix ? *prefix : fmt::format("{:016x}.", hash_text(content))) + operand.name + ".npy";
    FileValues kept{.path = std::filesystem::absolute(folder / name).string(),
                    .origin = Axes::zeros(operand.file->origin.rank())};
    write_file_atomically(kept.path, content);
    kept.hash = UserArray(kept, operand.name).hash();
    operand.file = kept;
  }
}

}  // namespace ulpfuzz
