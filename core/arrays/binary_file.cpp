#include "core/arrays/binary_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/error.hpp"
#include "core/layout.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

// Short runs, such as one column's, are served from a buffer: a system call for each would take too long.
void read_plain_box(const SharedFile& file, Index data_at, const ArrayHeader& header, const Box& box,
                    std::byte* bytes) {
  constexpr Index kBufferBytes = Index{1} << 16;
  const Index width = header.element.bytes;
  const Geometry geometry{box.extent, lay_out(header.shape, {}).strides};
  const Index start = data_at + geometry.offset_of(box.first) * width;
  const Index end = start + geometry.span() * width;
  std::vector<std::byte> buffer;
  Index buffered_at = 0;
  const auto copy = [&](Index at, Index count) {
    if (count >= kBufferBytes) {
      file->read(at, count, bytes);
    } else {
      if (at + count > buffered_at + std::ssize(buffer)) {
        buffered_at = at;
        buffer.resize(static_cast<std::size_t>(std::min(kBufferBytes, end - at)));
        file->read(at, std::ssize(buffer), buffer.data());
      }
      std::copy_n(buffer.data() + (at - buffered_at), count, bytes);
    }
    bytes += count;
  };
  for_each_run(geometry, 0, element_count(box.extent), [&](Index offset, Index stride, Index length) {
    if (stride == 1) return copy(start + offset * width, length * width);
    for (Index i = 0; i < length; ++i) copy(start + (offset + i * stride) * width, width);
  });
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
BinaryFile::BinaryFile(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!descriptor_.valid() || fstat(descriptor_.get(), &status) != 0)
    throw InputError("cannot read it: " + errno_message());
  if (S_ISDIR(status.st_mode)) throw InputError("it is a folder");
  if (!S_ISREG(status.st_mode)) throw InputError("it is a pipe or a device, which cannot be read twice");
  size_ = status.st_size;
}

void BinaryFile::require(Index offset, Index count) const {
  if (offset <= size_ && count <= size_ - offset) return;
  throw InputError(fmt::format("it is truncated: it has {}, and should have at least {}",
                               counted(size_, "byte"), with_commas(offset + count)));
}

void BinaryFile::read(Index offset, Index count, std::byte* bytes) const {
  require(offset, count);
  for (Index done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_.get(), bytes + done, static_cast<std::size_t>(count - done), offset + done);
    if (got == 0) throw InputError("it was truncated while it was being read");
    if (got < 0 && errno != EINTR) throw InputError("cannot read it: " + errno_message());
    done += std::max<Index>(got, 0);
  }
}

std::string BinaryFile::text(Index offset, Index count) const {
  require(offset, count);
  std::string content(static_cast<std::size_t>(count), '\0');
  read(offset, count, reinterpret_cast<std::byte*>(content.data()));
  return content;
}

std::uint64_t BinaryFile::little_endian(Index offset, Index count) const {
  std::uint64_t number = 0;
  read(offset, count, reinterpret_cast<std::byte*>(&number));
  return number;
}

StoredArray plain_array(const SharedFile& file, Index offset, const ArrayHeader& header) {
  file->require(offset, element_count(header.shape) * header.element.bytes);
  return {header, std::bind_front(read_plain_box, file, offset, header)};
}

}  // namespace ulpfuzz
