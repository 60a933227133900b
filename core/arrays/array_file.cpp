#include "core/arrays/array_file.hpp"

#include <fmt/core.h>

#include "core/arrays/binary_file.hpp"
#include "core/arrays/hdf5_module.hpp"
#include "core/arrays/npy.hpp"
#include "core/arrays/safetensors.hpp"
#include "core/error.hpp"

namespace ulpfuzz {
namespace {

constexpr double kMostClaimedElements = 0x1p56;
constexpr Index kBytesToTellFormats = 64;

// MATLAB and JLD2 put a block of their own in front.
bool has_hdf5_signature(const BinaryFile& file) {
  constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
  for (Index at = 0; at + std::ssize(kSignature) <= file.size(); at = std::max<Index>(512, 2 * at)) {
    if (file.text(at, std::ssize(kSignature)) == kSignature) return true;
  }
  return false;
}

const char* why_unreadable(std::string_view start) {
  if (start.empty()) return "it is empty";
  if (start.starts_with("PK"))
    return "it is a zip archive, such as an .npz file or a PyTorch checkpoint, which is a pickle. Unzip an "
           ".npz file, or save the array with numpy.save or safetensors";
  if (start.starts_with('\x80'))
    return "it is a pickle, which is never read because loading one can run code. Save the array with "
           "numpy.save or safetensors";
  if (start.starts_with("MATLAB"))
    return "it is an old kind of MATLAB file. Save it with -v7.3, which is HDF5";
  if (start.starts_with("\x1f\x8b")) return "it is compressed with gzip. Unpack it first";
  if (start.starts_with("version https://git-lfs")) return "it is a Git LFS pointer. Run `git lfs pull`";
  return "it is not an .npy, safetensors or HDF5 file";
}

}  // namespace

ArrayFile open_array_file(const std::filesystem::path& path) {
  const auto file = std::make_shared<const BinaryFile>(path);
  const std::string start = file->text(0, std::min(file->size(), kBytesToTellFormats));
  if (looks_like_npy(start)) return open_npy(file);
  if (looks_like_safetensors(start)) return open_safetensors(file);
  if (has_hdf5_signature(*file)) return hdf5_module().open(path);
  throw InputError(why_unreadable(start));
}

Axes claimed_shape(const std::vector<std::uint64_t>& extents) {
  if (extents.size() > kMaxRank) throw InputError(fmt::format("it has over the limit of {} axes", kMaxRank));
  Axes shape;
  double elements = 1;
  for (const std::uint64_t extent : extents) {
    elements *= std::max(static_cast<double>(extent), 1.0);
    if (elements > kMostClaimedElements) throw InputError("its shape is over the limit of 2^56 elements");
    shape.push_back(static_cast<Index>(extent));
  }
  return extents.empty() ? Axes{1} : shape;
}

}  // namespace ulpfuzz
