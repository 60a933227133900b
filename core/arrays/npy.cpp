#include "core/arrays/npy.hpp"

#include <fmt/format.h>

#include <charconv>

#include "core/error.hpp"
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
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  ArrayHeader parse() {
    std::optional<ElementType> element;
    std::optional<bool> is_fortran;
    std::optional<Axes> shape;
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (take("[")) throw InputError("its dtype is structured. Save one field as an array of its own");
        element = npy_element(quoted());
      } else if (key == "fortran_order") {
        is_fortran = take("True");
        if (!*is_fortran) expect("False");
      } else if (key == "shape") {
        shape = extents();
      } else {
        throw InputError("its header has the unknown field " + quoted_text(key));
      }
      if (!take(",") && !rest_.starts_with('}')) throw damaged("a comma");
    }
    if (!element || !is_fortran || !shape) throw InputError("its header lacks descr, fortran_order or shape");
    ArrayHeader header{*element, *shape, *is_fortran};
    for (int axis = 0; *is_fortran && axis < shape->rank(); ++axis)
      header.shape[axis] = (*shape)[shape->rank() - 1 - axis];
    return header;
  }

 private:
  InputError damaged(std::string_view expected) const {
    return InputError(fmt::format("its header is damaged: expected {} at {}", expected, quoted_text(rest_)));
  }

  bool take(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) throw damaged(word);
  }

  std::string_view quoted() {
    const std::size_t end = take("'") ? rest_.find('\'') : take("\"") ? rest_.find('"') : rest_.npos;
    if (end == rest_.npos) throw damaged("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Axes extents() {
    std::vector<std::uint64_t> numbers;
    expect("(");
    while (!take(")")) {
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), numbers.emplace_back());
      if (error != std::errc()) throw damaged("a size");
      rest_ = {end, rest_.end()};
      take("L");  // Python 2 wrote it
      if (!take(",") && !rest_.starts_with(')')) throw damaged("a comma");
    }
    return claimed_shape(numbers);
  }

  std::string_view rest_;
};

class NpyFile final : public ArrayFile {
 public:
  explicit NpyFile(std::shared_ptr<const BinaryFile> file) : file_(std::move(file)) {
    const std::uint64_t version = file_->little_endian(std::ssize(kNpyMagic), 1);
    if (version < 1 || version > 3)
      throw InputError(fmt::format("it has .npy version {}, and only 1 to 3 can be read", version));
    const Index length_bytes = version == 1 ? 2 : 4;
    const auto length = static_cast<Index>(file_->little_endian(kNpyLengthAt, length_bytes));
    if (length > kLongestNpyHeader) throw InputError("its header is over the limit of 1 MiB");
    header_ = NpyHeaderParser(file_->text(kNpyLengthAt + length_bytes, length)).parse();
    data_at_ = kNpyLengthAt + length_bytes + length;
  }

  std::vector<std::string> names() const override { return {""}; }

  std::unique_ptr<StoredArray> open(const std::string& name) const override {
    return name.empty() ? plain_array(file_, data_at_, header_) : nullptr;
  }

 private:
  std::shared_ptr<const BinaryFile> file_;
  ArrayHeader header_;
  Index data_at_ = 0;
};

}  // namespace

bool looks_like_npy(std::string_view start) { return start.starts_with(kNpyMagic); }

std::unique_ptr<ArrayFile> open_npy(std::shared_ptr<const BinaryFile> file) {
  return std::make_unique<NpyFile>(std::move(file));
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
