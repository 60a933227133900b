#include "core/arrays/npy.hpp"

#include <fmt/format.h>

#include <cctype>
#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "core/layout.hpp"
#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr Index kNpyLengthAt = 8;  // after the magic and two bytes of version
constexpr Index kLongestNpyHeader = Index{1} << 20;

ElementType npy_element(std::string_view descr) {
  using enum ElementType::Family;
  std::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  std::optional<ElementType> type;
  for (const DTypeNames& each : kDTypes) {
    if (!code.empty() && code == each.numpy && !is_integer(each.dtype))
      type = ElementType::floating(each.dtype);
  }
  if (code == "b1") type = {boolean, 1};
  if (code.size() == 2 && code.find_first_of("iu") == 0 && code.find_first_of("1248") == 1)
    type = {code[0] == 'i' ? signed_integer : unsigned_integer, code[1] - '0'};
  if (type) {
    type->big_endian = descr.starts_with('>');
    return *type;
  }
  const char* cause = "which is not f64, f32, f16, an integer or bool";
  if (code.starts_with('O'))
    cause = "Python objects in a pickle, which is never read. Save an array of numbers";
  if (code.starts_with('c')) cause = "complex numbers, and every op takes real ones";
  if (code.starts_with('V') || code == "f1")
    cause = "raw bytes. An .npy file cannot name bf16 or fp8: save them with safetensors, or as float32";
  throw InputError(fmt::format("its dtype is {}, {}", quoted_text(descr), cause));
}

// The header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
// Only a few characters keep it from being JSON.
Json python_dict(std::string text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    const bool follows_digit = at > 0 && std::isdigit(static_cast<unsigned char>(text[at - 1])) != 0;
    if (rest.starts_with('\'')) text[at] = '"';
    if (rest.starts_with('(')) text[at] = '[';
    if (rest.starts_with(')')) text[at] = ']';
    if (rest.starts_with("True")) text[at] = 't';
    if (rest.starts_with("False")) text[at] = 'f';
    if (rest.starts_with('L') && follows_digit) text[at] = ' ';  // Python 2 wrote it
  }
  return within("its header is damaged", [&] { return object_from(parse_json(text)); });
}

ArrayHeader npy_header(const std::string& text) {
  Json dict = python_dict(text);
  if (dict["descr"].is_array())
    throw InputError("its dtype is structured. Save one field as an array of its own");
  if (!dict["descr"].is_string() || !dict["fortran_order"].is_boolean() || !dict["shape"].is_array() ||
      dict.size() > 3)
    throw InputError("its header must have descr, fortran_order and shape, and no other field");
  if (!std::ranges::all_of(dict["shape"], &Json::is_number_unsigned))
    throw InputError("its header is damaged: expected a size for each axis");
  std::vector<std::uint64_t> extents = dict["shape"];
  const bool is_fortran = dict["fortran_order"];
  if (is_fortran) std::ranges::reverse(extents);
  return {npy_element(text_from(dict["descr"])), claimed_shape(extents), is_fortran};
}

}  // namespace

bool looks_like_npy(std::string_view start) { return start.starts_with(kNpyMagic); }

ArrayFile open_npy(const SharedFile& file) {
  const std::uint64_t version = file->little_endian(std::ssize(kNpyMagic), 1);
  if (version < 1 || version > 3)
    throw InputError(fmt::format("it has .npy version {}, and only 1 to 3 can be read", version));
  const Index length_bytes = version == 1 ? 2 : 4;
  const auto length = static_cast<Index>(file->little_endian(kNpyLengthAt, length_bytes));
  if (length > kLongestNpyHeader) throw InputError("its header is over the limit of 1 MiB");
  const ArrayHeader header = npy_header(file->text(kNpyLengthAt + length_bytes, length));
  const StoredArray array = plain_array(file, kNpyLengthAt + length_bytes + length, header);
  return {
      .names = [] { return std::vector<std::string>{""}; },
      .open =
          [array](const std::string& name) { return name.empty() ? std::optional(array) : std::nullopt; }};
}

std::string npy_content(const TensorView& tensor) {
  constexpr std::size_t kAlignment = 64;
  const Axes& shape = tensor.shape();
  const DType stored = names_of(tensor.dtype).numpy.empty() ? DType::f32 : tensor.dtype;
  const std::string code = (size_of(stored) == 1 ? "|" : "<") + std::string(names_of(stored).numpy);
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", code,
                                   fmt::join(shape.begin(), shape.end(), ", "), shape.rank() == 1 ? "," : "");
  header.append(kAlignment - 1 - (kNpyLengthAt + 2 + header.size()) % kAlignment, ' ') += '\n';
  std::string content(kNpyMagic);
  content += {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  content += header;
  const std::size_t data_at = content.size();
  content.resize(data_at + static_cast<std::size_t>(tensor.size() * size_of(stored)));
  auto* data = reinterpret_cast<std::byte*>(content.data() + data_at);
  if (stored == tensor.dtype) {
    copy_elements(tensor, {stored, lay_out(shape, {}), data});
    return content;
  }
  for (Index position = 0; position < tensor.size(); ++position)
    store_bits(stored, data, position, encode(stored, tensor.at_position(position)));
  return content;
}

}  // namespace ulpfuzz
