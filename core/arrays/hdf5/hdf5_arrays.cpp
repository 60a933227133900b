// The module that reads HDF5. The library undoes chunks and filters, and converts no number.
#include <fmt/core.h>
#include <hdf5.h>

#include <memory>
#include <mutex>
#include <utility>

#include "core/arrays/hdf5_module.hpp"
#include "core/error.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kLargestChunkBytes = Index{1} << 30;
constexpr double kAlwaysPlausibleBytes = 0x1p30;
constexpr double kBestCompression = 4096;

// Most builds of the library are for one thread at a time, and all print their errors unless told not to.
std::unique_lock<std::recursive_mutex> enter_library() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return lock;
}

template <class Result>
Result checked(Result result, const char* advice = "") {
  if (result >= 0) return result;
  std::string cause = "no cause is given";
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  throw InputError("HDF5 cannot read it: " + cause + advice);
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    const auto lock = enter_library();
    H5Idec_ref(id_);
  }

  hid_t get() const { return id_; }

 private:
  hid_t id_;
};

DType float_format(hid_t type) {
  std::size_t sign_at = 0;
  std::size_t exponent_at = 0;
  std::size_t exponent_bits = 0;
  std::size_t fraction_at = 0;
  std::size_t fraction_bits = 0;
  checked(H5Tget_fields(type, &sign_at, &exponent_at, &exponent_bits, &fraction_at, &fraction_bits));
  for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16}) {
    const Format format = format_of(dtype);
    if (std::cmp_equal(H5Tget_size(type), size_of(dtype)) &&
        std::cmp_equal(H5Tget_ebias(type), format.bias()) &&
        std::cmp_equal(exponent_bits, format.exponent_bits) &&
        std::cmp_equal(fraction_bits, format.fraction_bits) && fraction_at == 0 &&
        exponent_at == fraction_bits)
      return dtype;
  }
  throw InputError(fmt::format("its floats have {} exponent and {} fraction bits, as no dtype of ulpfuzz has",
                               exponent_bits, fraction_bits));
}

ElementType element_of(hid_t type) {
  using enum ElementType::Family;
  const auto bytes = static_cast<Index>(H5Tget_size(type));
  const H5T_class_t kind = checked(H5Tget_class(type));
  // h5py writes bool as an enum, and Julia as a bit field.
  if (bytes == 1 && (kind == H5T_BITFIELD || (kind == H5T_ENUM && H5Tget_nmembers(type) == 2)))
    return {boolean, 1};
  if (kind == H5T_COMPOUND)
    throw InputError("its dtype is complex or structured. Save the real numbers as an array of their own");
  if (kind != H5T_FLOAT && kind != H5T_INTEGER) throw InputError("it does not hold numbers");
  const H5T_order_t order = checked(H5Tget_order(type));
  if (bytes > 8 || !std::has_single_bit(static_cast<std::size_t>(bytes)) ||
      std::cmp_not_equal(H5Tget_precision(type), 8 * bytes) ||
      (order != H5T_ORDER_LE && order != H5T_ORDER_BE))
    throw InputError(fmt::format("its numbers of {} bits are in an unusual format", H5Tget_precision(type)));
  ElementType element =
      kind == H5T_FLOAT
          ? ElementType::floating(float_format(type))
          : ElementType{checked(H5Tget_sign(type)) == H5T_SGN_2 ? signed_integer : unsigned_integer, bytes};
  element.big_endian = order == H5T_ORDER_BE;
  return element;
}

void require_filters(hid_t creation) {
  for (int number = 0; number < checked(H5Pget_nfilters(creation)); ++number) {
    std::array<char, 64> name{};
    unsigned flags = 0;
    std::size_t value_count = 0;
    const H5Z_filter_t filter =
        checked(H5Pget_filter2(creation, static_cast<unsigned>(number), &flags, &value_count, nullptr,
                               name.size() - 1, name.data(), nullptr));
    if (H5Zfilter_avail(filter) > 0) continue;
    throw InputError(
        fmt::format("it is compressed with {} (filter {}), which this libhdf5 lacks. Save it with "
                    "gzip, or set HDF5_PLUGIN_PATH to the filter's folder",
                    quoted_text(name.data()), filter));
  }
}

ArrayHeader header_of(hid_t dataset, double file_bytes) {
  const Handle type(H5Dget_type(dataset));
  const Handle space(H5Dget_space(dataset));
  const Handle creation(H5Dget_create_plist(dataset));
  if (checked(H5Sget_simple_extent_type(space.get())) == H5S_NULL) throw InputError("it has no shape");
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const int rank = checked(H5Sget_simple_extent_dims(space.get(), extents.data(), nullptr));
  ArrayHeader header{element_of(type.get()), claimed_shape({extents.begin(), extents.begin() + rank})};

  // Chunks that were never written take no room, so a tiny file can claim any size.
  const auto bytes = static_cast<double>(element_count(header.shape) * header.element.bytes);
  if (bytes > std::max(kAlwaysPlausibleBytes, file_bytes * kBestCompression)) {
    throw InputError(fmt::format("shape {} takes {}, and a file of {} cannot hold that",
                                 describe_coordinates(header.shape), describe_bytes(bytes),
                                 describe_bytes(file_bytes)));
  }
  if (checked(H5Pget_layout(creation.get())) != H5D_CHUNKED) return header;
  require_filters(creation.get());
  checked(H5Pget_chunk(creation.get(), rank, extents.data()));
  header.chunk = claimed_shape({extents.begin(), extents.begin() + rank});
  const Index chunk_bytes = element_count(*header.chunk) * header.element.bytes;
  if (chunk_bytes == 0 || chunk_bytes > kLargestChunkBytes)
    throw InputError("its chunks are empty, or over the limit of 1 GiB");
  return header;
}

using SharedHandle = std::shared_ptr<const Handle>;

void read_dataset(const SharedHandle& dataset, Index element_bytes, const Box& box, std::byte* bytes) {
  const auto lock = enter_library();
  const std::vector<hsize_t> first(box.first.begin(), box.first.end());
  const std::vector<hsize_t> extent(box.extent.begin(), box.extent.end());
  const Handle type(H5Dget_type(dataset->get()));
  const Handle in_file(H5Dget_space(dataset->get()));
  const Handle in_memory(H5Screate_simple(box.extent.rank(), extent.data(), nullptr));
  if (checked(H5Sget_simple_extent_ndims(in_file.get())) > 0)
    checked(
        H5Sselect_hyperslab(in_file.get(), H5S_SELECT_SET, first.data(), nullptr, extent.data(), nullptr));
  // The library leaves what was never written as it is, if the file has no fill value.
  std::fill_n(bytes, element_count(box.extent) * element_bytes, std::byte{0});
  checked(H5Dread(dataset->get(), type.get(), in_memory.get(), in_file.get(), H5P_DEFAULT, bytes));
}

// An object that cannot be opened counts as a dataset, so that asking for it reports why it is unreadable.
bool is_other_than_dataset(hid_t file, const std::string& name) {
  const hid_t id = H5Oopen(file, name.c_str(), H5P_DEFAULT);
  return id >= 0 && H5Iget_type(Handle(id).get()) != H5I_DATASET;
}

std::vector<std::string> dataset_names(const SharedHandle& file) {
  const auto lock = enter_library();
  std::vector<std::string> all;
  const auto collect = [](hid_t /*root*/, const char* name, const H5L_info_t* link, void* list) -> herr_t {
    if (link->type == H5L_TYPE_HARD)
      static_cast<std::vector<std::string>*>(list)->push_back(std::string("/") + name);
    return 0;
  };
  checked(H5Lvisit(file->get(), H5_INDEX_NAME, H5_ITER_INC, collect, &all));
  std::erase_if(all, [&](const std::string& name) { return is_other_than_dataset(file->get(), name); });
  return all;
}

std::optional<StoredArray> open_dataset(const SharedHandle& file, const std::string& name) {
  const auto lock = enter_library();
  if (H5Lexists(file->get(), name.c_str(), H5P_DEFAULT) <= 0 || is_other_than_dataset(file->get(), name))
    return std::nullopt;
  const hid_t id = H5Dopen2(file->get(), name.c_str(), H5P_DEFAULT);
  const auto dataset =
      std::make_shared<const Handle>(checked(id, "; it may be damaged, or need a newer libhdf5"));
  hsize_t file_bytes = 0;
  checked(H5Fget_filesize(file->get(), &file_bytes));
  const ArrayHeader header = header_of(id, static_cast<double>(file_bytes));
  return StoredArray{header, std::bind_front(read_dataset, dataset, header.element.bytes)};
}

ArrayFile open_hdf5(const std::filesystem::path& path) {
  const auto lock = enter_library();
  const auto file = std::make_shared<const Handle>(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  return {std::bind_front(dataset_names, file), std::bind_front(open_dataset, file)};
}

}  // namespace

extern "C" const Hdf5Module* ulpfuzz_hdf5_module() {
  static const Hdf5Module loaded{fmt::format("{}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE),
                                 open_hdf5};
  return &loaded;
}

}  // namespace ulpfuzz
