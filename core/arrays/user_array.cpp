#include "core/arrays/user_array.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

#include "core/fill.hpp"
#include "core/json.hpp"
#include "core/names.hpp"
#include "core/random.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kElementsPerTile = Index{1} << 17;
constexpr std::size_t kMostArraysListed = 20;

// As in NumPy: the first reverses the axes, and the second swaps the last two.
constexpr std::string_view kReversed = ".T";
constexpr std::string_view kMatrixTransposed = ".mT";

std::string_view view_suffix(std::string_view text) {
  return text.ends_with(kReversed) ? kReversed : text.ends_with(kMatrixTransposed) ? kMatrixTransposed : "";
}

InputError missing_array(const std::string& name, std::vector<std::string> names) {
  if (names.empty()) return InputError("it holds no array");
  if (names == std::vector<std::string>{""}) return InputError("it holds one array, which has no name");
  const std::size_t total = names.size();
  names.resize(std::min(total, kMostArraysListed));
  for (std::string& each : names) each = quoted_text(each);
  return InputError(fmt::format(
      "{}; it has {}{}",
      name.empty() ? "say which array, as FILE:NAME" : "there is no array " + quoted_text(name),
      fmt::join(names, ", "), total > names.size() ? fmt::format(" and {} more", total - names.size()) : ""));
}

// A tile is made of whole chunks, so that each chunk is decompressed only once.
Axes tile_shape(const ArrayHeader& header) {
  Axes tile = header.shape;
  for (int axis = 0; axis < tile.rank(); ++axis) tile[axis] = header.chunk ? (*header.chunk)[axis] : 1;
  for (int axis = tile.rank() - 1; axis >= 0; --axis) {
    const Index room =
        std::min(kElementsPerTile / element_count(tile), ceil_div(header.shape[axis], tile[axis]));
    tile[axis] *= std::max<Index>(room, 1);
  }
  return tile;
}

// Reads a box of the stored array, and calls visit(part, its bytes) for parts of bounded size.
void for_each_tile(const StoredArray& array, const Box& box,
                   const std::function<void(const Box&, const std::byte*)>& visit) {
  if (element_count(box.extent) == 0) return;
  const Axes tile = tile_shape(array.header);
  Axes grid = tile;
  for (int axis = 0; axis < tile.rank(); ++axis)
    grid[axis] = ceil_div(box.first[axis] % tile[axis] + box.extent[axis], tile[axis]);
  std::vector<std::byte> bytes;
  for (Index number = 0; number < element_count(grid); ++number) {
    const Axes place = coordinates_at(grid, number);
    Box part = box;
    for (int axis = 0; axis < tile.rank(); ++axis) {
      const Index start = (box.first[axis] / tile[axis] + place[axis]) * tile[axis];
      part.first[axis] = std::max(start, box.first[axis]);
      part.extent[axis] = std::min(start + tile[axis], box.first[axis] + box.extent[axis]) - part.first[axis];
    }
    bytes.resize(static_cast<std::size_t>(element_count(part.extent) * array.header.element.bytes));
    array.read(part, bytes.data());
    visit(part, bytes.data());
  }
}

void convert_into(const ElementType& element, const std::byte* bytes, const TensorView& tensor) {
  Index next = 0;
  with_constant(element.holds_codes_of(tensor.dtype) ? DType::u8 : tensor.dtype, [&](auto dtype) {
    for_each_run(tensor.geometry, 0, tensor.size(), [&](Index offset, Index stride, Index length) {
      for (Index i = 0; i < length; ++i)
        store_bits(dtype, tensor.data, offset + i * stride, encode(dtype, element.value_at(bytes, next++)));
    });
  });
}

}  // namespace

std::string describe(const FileValues& file) {
  return file.path + (file.array == view_suffix(file.array) ? "" : ":") + file.array;
}

FileValues parse_file_reference(const std::string& text) {
  const auto is_there = [](const std::string& path) {
    std::error_code error;
    return std::filesystem::exists(path, error);
  };
  if (is_there(text)) return {text};
  for (std::size_t colon = text.find(':'); colon != text.npos; colon = text.find(':', colon + 1)) {
    if (is_there(text.substr(0, colon))) return {text.substr(0, colon), text.substr(colon + 1)};
  }
  const std::string_view view = view_suffix(text);
  return {text.substr(0, text.size() - view.size()), std::string(view)};
}

UserArray::UserArray(const FileValues& file, const std::string& operand) : file_(file) {
  within(describe(file), [&] { select(open_array_file(file_.path), operand); });
}

void UserArray::select(const ArrayFile& arrays, const std::string& operand) {
  std::string_view view;
  stored_ = arrays.open(file_.array);
  if (!stored_) {
    view = view_suffix(file_.array);
    std::string name = file_.array.substr(0, file_.array.size() - view.size());
    if (name.empty()) {
      const std::vector<std::string> names = arrays.names();
      for (const std::string& each : names) {
        if (names.size() == 1 || each == operand || each == "/" + operand) name = each;
      }
    }
    stored_ = arrays.open(name);
    if (!stored_) throw missing_array(name, arrays.names());
    file_.array = name + std::string(view);
  }
  const ArrayHeader& header = stored_->header;
  const int rank = header.shape.rank();
  for (int axis = 0; axis < rank; ++axis)
    stored_axis_.push_back(header.is_reversed != (view == kReversed) ? rank - 1 - axis : axis);
  if (view == kMatrixTransposed && rank >= 2) std::swap(stored_axis_[rank - 2], stored_axis_[rank - 1]);
  for (const Index axis : stored_axis_) shape_.push_back(header.shape[static_cast<int>(axis)]);
}

Axes UserArray::shape_with_rank(int rank) const {
  Axes shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(1);
  for (int axis = 0; rank > 0 && axis < shape_.rank(); ++axis)
    shape[std::max(axis + rank - shape_.rank(), 0)] *= shape_[axis];
  return shape;
}

// A sum over the elements, so that it does not depend on the tiles. Stored cases hold it: it can never
// change.
std::string UserArray::compute_hash() const {
  const ArrayHeader& header = stored_->header;
  const Axes strides = lay_out(header.shape, {}).strides;
  std::uint64_t sum = hash_text(
      fmt::format("{} {} {}", element().name(), describe_coordinates(header.shape), header.is_reversed));
  const auto add_tile = [&](const Box& part, const std::byte* bytes) {
    const Geometry geometry{part.extent, strides};
    const Index start = geometry.offset_of(part.first);
    Index next = 0;
    for_each_run(geometry, 0, element_count(part.extent), [&](Index offset, Index stride, Index length) {
      for (Index i = 0; i < length; ++i)
        sum += mix(header.element.bits_at(bytes, next++) ^
                   mix(static_cast<std::uint64_t>(start + offset + i * stride)));
    });
  };
  for_each_tile(*stored_, {Axes::zeros(strides.rank()), header.shape}, add_tile);
  return fmt::format("{:016x}", sum);
}

std::string UserArray::hash() const {
  const auto compute = [&] { return within(describe(file_), [&] { return compute_hash(); }); };
  struct stat status{};
  if (element_count(shape_) <= kElementsPerTile || stat(file_.path.c_str(), &status) != 0) return compute();
  static std::mutex mutex;
  static std::map<std::string, std::string> known;
  const std::scoped_lock lock(mutex);
  std::string& found = known[fmt::format("{} {} {} {}.{} {}", status.st_dev, status.st_ino, status.st_size,
                                         status.st_ctim.tv_sec, status.st_ctim.tv_nsec, file_.array)];
  if (found.empty()) found = compute();
  return found;
}

void UserArray::require_unchanged() const {
  if (file_.hash.empty() || file_.hash == hash()) return;
  throw InputError(
      fmt::format(R"({}: the array has changed since the case was written: its hash was {}, and is )"
                  R"('{}'. To use it as it is now, remove "hash" from the case)",
                  describe(file_), quoted_text(file_.hash), hash()));
}

bool UserArray::holds(const Box& block) const {
  if (block.first.rank() != block.extent.rank()) return false;
  const Axes whole = shape_with_rank(block.extent.rank());
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (block.first[axis] > whole[axis] - block.extent[axis]) return false;
  }
  return whole.rank() > 0 || element_count(shape_) == 1;
}

// `box` and `part` both use the axes of `shape_`, not the stored ones.
void UserArray::read_box(const Box& box, const TensorView& part) const {
  Box stored = box;
  Axes strides = part.geometry.strides;
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    const auto to = static_cast<int>(stored_axis_[axis]);
    stored.first[to] = box.first[axis];
    stored.extent[to] = box.extent[axis];
    strides[to] = part.geometry.strides[axis];
  }
  for_each_tile(*stored_, stored, [&](const Box& tile, const std::byte* bytes) {
    const Geometry geometry{tile.extent, strides};
    const Index offset = geometry.offset_of(tile.first) - geometry.offset_of(stored.first);
    convert_into(element(), bytes, {part.dtype, geometry, part.data + offset * size_of(part.dtype)});
  });
}

void UserArray::read(const Axes& origin, const TensorView& tensor) const {
  if (tensor.size() == 0) return;
  Box block{origin, tensor.shape()};
  Axes strides = tensor.geometry.strides;
  for (int axis = 0; axis < strides.rank(); ++axis) {
    if (strides[axis] == 0) block.extent[axis] = 1;
  }
  if (!holds(block)) {
    throw InputError(fmt::format("{}: shape {} has no block of {} at {}", describe(file_),
                                 describe_coordinates(shape_), describe_coordinates(block.extent),
                                 describe_coordinates(origin)));
  }
  if (strides.rank() == 0) {
    block = {{0}, {1}};
    strides = {1};
  }

  // The array's axes up to `last_folded` are folded into one axis of the tensor. A range along that axis is
  // not one box of the array, so it is read as several.
  const int shift = strides.rank() - shape_.rank();
  const int last_folded = std::max(-shift, 0);
  const int rows = std::max(shift, 0);
  Box box{shape_, shape_};
  Axes box_strides = shape_;
  for (int axis = last_folded + 1; axis < shape_.rank(); ++axis) {
    box.first[axis] = block.first[axis + shift];
    box.extent[axis] = block.extent[axis + shift];
    box_strides[axis] = strides[axis + shift];
  }
  for (Index done = 0; done < block.extent[rows];) {
    const Index row = block.first[rows] + done;
    const Index left = block.extent[rows] - done;
    Index inner = 1;
    Index taken = 1;
    for (int axis = last_folded; axis >= 0; inner *= shape_[axis--]) {
      box.first[axis] = row / inner % shape_[axis];
      box.extent[axis] = taken == inner ? std::min(left / inner, shape_[axis] - box.first[axis]) : 1;
      box_strides[axis] = inner * strides[rows];
      taken *= box.extent[axis];
    }
    const TensorView part{
        tensor.dtype, {box.extent, box_strides}, tensor.data + done * strides[rows] * size_of(tensor.dtype)};
    within(describe(file_), [&] { read_box(box, part); });
    done += taken;
  }
}

void for_each_file_value(const Operand& operand, const Axes& shape,
                         const std::function<void(double)>& visit) {
  const UserArray array(*operand.file, operand.name);
  const Axes whole = unbroadcast_shape(shape, operand.layout);
  if (element_count(whole) == 0) return;
  const Index rows_at_once = ceil_div(kElementsPerTile, element_count(whole) / whole[0]);
  std::vector<double> values;
  for (Index row = 0; row < whole[0]; row += rows_at_once) {
    Box block{operand.file->origin, whole};
    block.first[0] += row;
    block.extent[0] = std::min(rows_at_once, whole[0] - row);
    values.resize(static_cast<std::size_t>(element_count(block.extent)));
    array.read(block.first,
               {DType::f64, lay_out(block.extent, {}), reinterpret_cast<std::byte*>(values.data())});
    for (const double value : values) visit(value);
  }
}

Axes unbroadcast_shape(Axes shape, const Layout& layout) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (layout.broadcasts(axis)) shape[axis] = std::min<Index>(shape[axis], 1);
  }
  return shape;
}

void fill_listed_values(const Operand& operand, const TensorView& tensor) {
  if (operand.file) {
    const UserArray array(*operand.file, operand.name);
    array.require_unchanged();
    array.read(operand.file->origin, tensor);
  }
  Index position = 0;
  for (const double value : operand.literal) tensor.set(coordinates_at(tensor.shape(), position++), value);
  for (const Override& entry : operand.overrides) tensor.set(entry.at, entry.value);
}

void fill_operand(const Operand& operand, std::uint64_t seed, const TensorView& tensor) {
  if (!operand.file) fill_from_recipe(plan_fill(operand, seed, tensor.geometry), tensor.data);
  fill_listed_values(operand, tensor);
}

}  // namespace ulpfuzz
