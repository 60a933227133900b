// The files that hold a user's tensors. HDF5's parser is the library's.
#include "core/arrays/npy.hpp"
#include "core/arrays/user_array.hpp"
#include "tests/parsers/parser.hpp"
#include "tests/support/array_files.hpp"

namespace ulpfuzz::test {
namespace {

// As a matrix, whatever its rank.
std::string rewritten_as_npy(std::string_view content, const std::string& name) {
  const UserArray array({file_holding(content).string(), name}, "x");
  const Axes shape = array.shape_with_rank(2);
  require(element_count(shape) * array.element().bytes <= std::ssize(content), "the file holds the array");
  require(!array.hash().empty(), "the array has a hash");
  std::vector<double> values(static_cast<std::size_t>(element_count(shape)) + 1);
  const TensorView tensor{DType::f64, lay_out(shape, {}), reinterpret_cast<std::byte*>(values.data())};
  array.read({0, 0}, tensor);
  return npy_content(tensor);
}

bool check_array_file(std::string_view input) {
  if (input.find("\x89HDF") != std::string_view::npos) return false;
  const auto written = accepted([&] { return rewritten_as_npy(input, input.size() % 2 == 0 ? "" : ".mT"); });
  if (written) require(rewritten_as_npy(*written, "") == *written, "what was written reads back the same");
  return written.has_value();
}

// A header's length would go wrong with nearly every mutation, so a bare header is given one.
bool check_npy(std::string_view input) {
  return input.starts_with('{') ? check_array_file(npy_with_header(std::string(input), std::string(96, '?')))
                                : check_array_file(input);
}

bool check_safetensors_header(std::string_view input) {
  return check_array_file(safetensors_of(std::string(input), std::string(96, '?')));
}

Seeds npy_seeds() {
  return {npy_of("<f4", "2, 3", std::string(24, '@')), npy_of(">i2", "1, 2, 2", "abcdefgh", true, 2),
          npy_of("|b1", "0, 5", "", false, 3),
          "{'descr': '>f2', 'fortran_order': True, 'shape': (2, 3L, 4), }",
          R"({"shape": (), "descr": "<u8", "fortran_order": False})"};
}

Seeds safetensors_header_seeds() {
  return {R"({"a":{"dtype":"F8_E4M3","shape":[2,2],"data_offsets":[0,4]}})",
          R"({"__metadata__":{"k":"v"},"x":{"dtype":"BF16","shape":[2,3,2],"data_offsets":[8,32]},)"
          R"("y":{"dtype":"I64","shape":[],"data_offsets":[0,8]}})"};
}

Seeds safetensors_seeds() {
  Seeds seeds = safetensors_header_seeds();
  for (std::string& seed : seeds) seed = safetensors_of(seed, std::string(32, '?'));
  return seeds;
}

const ParserRegistration kUserArrays{
    {"npy", Syntax::text, 2000, npy_seeds, check_npy},
    {"safetensors", Syntax::text, 600, safetensors_seeds, check_array_file},
    {"safetensors_header", Syntax::json, 800, safetensors_header_seeds, check_safetensors_header}};

}  // namespace
}  // namespace ulpfuzz::test
