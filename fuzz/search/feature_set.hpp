// The features that a campaign has seen. It outlives workers, so a restart does not make old ones new.
#pragma once

#include <string>
#include <string_view>

#include "core/portable.hpp"

namespace ulpfuzz {

// One bit for each hash, kept as letters of four bits so that it can be sent as it is.
class FeatureSet {
 public:
  FeatureSet() = default;
  explicit FeatureSet(std::string_view text) { merge(text); }

  // Adds the set whose `text()` this is. Malformed text is ignored.
  void merge(std::string_view text) {
    if (text.size() != letters_.size() ||
        text.find_first_not_of("abcdefghijklmnop") != std::string_view::npos)
      return;
    for (std::size_t i = 0; i < text.size(); ++i)
      letters_[i] = static_cast<char>('a' + ((letters_[i] - 'a') | (text[i] - 'a')));
  }

  // True if it is new.
  bool insert(std::uint64_t feature) {
    char& letter = letters_[feature / 4 % letters_.size()];
    const char before = letter;
    letter = static_cast<char>('a' + ((letter - 'a') | 1 << feature % 4));
    return letter != before;
  }

  const std::string& text() const { return letters_; }

 private:
  std::string letters_ = std::string(std::size_t{1} << 17, 'a');
};

}  // namespace ulpfuzz
