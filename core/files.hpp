#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/portable.hpp"

namespace ulpfuzz {

// Throws InputError if the file cannot be read, or is over `limit` bytes.
std::string read_file(const std::filesystem::path& path, Index limit);

// The text of a file in UTF-8, or in UTF-16 with a byte order mark, as UTF-8 without one. Throws InputError.
std::string decoded_text(std::string_view bytes);

// Readers see the old content or the new, never a part. Makes the folders that are missing.
void write_file_atomically(const std::filesystem::path& path, std::string_view content);

// The entries whose names fit a shell's glob, sorted. Empty if there is no such folder. Throws InputError if
// it cannot be read.
std::vector<std::filesystem::path> folder_entries(const std::filesystem::path& folder,
                                                  const std::string& glob = "*");

// One word of a shell command, quoted if it needs to be.
std::string shell_word(std::string_view text);

std::string errno_message();

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }

  // False, with errno set, if not all of it was written.
  bool write_all(std::string_view bytes) const;

 private:
  int number_ = -1;
};

}  // namespace ulpfuzz
