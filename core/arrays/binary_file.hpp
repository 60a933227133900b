// A file that is read in parts, and an array that lies in one as plain bytes.
#pragma once

#include <memory>

#include "core/arrays/array_file.hpp"
#include "core/files.hpp"

namespace ulpfuzz {

class BinaryFile {
 public:
  explicit BinaryFile(const std::filesystem::path& path);

  Index size() const { return size_; }

  // All of these refuse a range that the file does not hold, before they allocate anything.
  void require(Index offset, Index count) const;
  void read(Index offset, Index count, std::byte* bytes) const;
  std::string text(Index offset, Index count) const;
  std::uint64_t little_endian(Index offset, Index count) const;

 private:
  Descriptor descriptor_;
  Index size_ = 0;
};

using SharedFile = std::shared_ptr<const BinaryFile>;

StoredArray plain_array(const SharedFile& file, Index offset, const ArrayHeader& header);

}  // namespace ulpfuzz
