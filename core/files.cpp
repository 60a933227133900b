#include "core/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <memory>
#include <random>
#include <utility>

#include "core/error.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {

std::string errno_message() { return std::generic_category().message(errno); }

std::string read_file(const std::filesystem::path& path, Index limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file.valid() || fstat(file.get(), &status) != 0)
    throw InputError("cannot read it: " + errno_message());
  std::string content;
  std::array<char, 65536> chunk{};
  // A pipe has no size, so the limit is also checked while reading.
  while (std::max<Index>(status.st_size, std::ssize(content)) <= limit) {
    const ssize_t got = read(file.get(), chunk.data(), chunk.size());
    if (got == 0) return content;
    if (got < 0 && errno != EINTR) throw InputError("cannot read it: " + errno_message());
    if (got > 0) content.append(chunk.data(), static_cast<std::size_t>(got));
  }
  throw InputError("the file is over the limit of " + describe_bytes(static_cast<double>(limit)));
}

std::string decoded_text(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return std::string(bytes.substr(3));
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return std::string(bytes);
  iconv_t decoder = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(decoder) == -1)
    throw EnvironmentError("cannot decode UTF-16: " + errno_message());
  const std::unique_ptr<void, int (*)(iconv_t)> owned(decoder, iconv_close);
  std::string text(2 * bytes.size(), '\0');
  char* from = const_cast<char*>(bytes.data());
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  if (iconv(decoder, &from, &unread, &to, &room) == static_cast<std::size_t>(-1))
    throw InputError(fmt::format("it is not valid UTF-16 at byte {}", bytes.size() - unread));
  return text.erase(text.size() - room);
}

void write_file_atomically(const std::filesystem::path& path, std::string_view content) {
  // Processes on two machines that share a folder may have the same pid, so the name also gets a random part.
  static const unsigned token = std::random_device()();
  static std::atomic<Index> serial = 0;
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  if (error)
    throw EnvironmentError(fmt::format("cannot make {}: {}", path.parent_path().string(), error.message()));

  const std::filesystem::path draft =
      path.parent_path() / fmt::format(".draft-{}-{:08x}-{}", getpid(), token, serial++);
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file.valid() && file.write_all(content) && fsync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string cause = errno_message();
  std::filesystem::remove(draft, error);
  throw EnvironmentError(fmt::format("cannot write {}: {}", path.string(), cause));
}

std::vector<std::filesystem::path> folder_entries(const std::filesystem::path& folder,
                                                  const std::string& glob) {
  std::vector<std::filesystem::path> entries;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (fnmatch(glob.c_str(), entry.path().filename().c_str(), FNM_PERIOD) == 0) entries.push_back(entry);
  }
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    throw InputError(fmt::format("{}: cannot read the folder: {}", folder.string(), error.message()));
  std::ranges::sort(entries);
  return entries;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_-+=.,/:@%").find(letter) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + "'";
}

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  Descriptor taken(std::move(other));
  std::swap(number_, taken.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (valid()) close(number_);
}

bool Descriptor::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

}  // namespace ulpfuzz
