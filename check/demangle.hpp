#pragma once

#include <cxxabi.h>

#include <memory>
#include <string>

namespace ulpfuzz {

// A name that is not a C++ symbol stays as it is.
inline std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

}  // namespace ulpfuzz
