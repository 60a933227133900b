// The bytes of array files, put together by hand, so that no test relies on the writer that it checks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ulpfuzz::test {

template <class Number>
std::string bytes_of(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

inline std::string npy_with_header(const std::string& header, const std::string& data, char version = 1) {
  const std::string length = bytes_of(std::vector{header.size() + 1}).substr(0, version == 1 ? 2 : 4);
  return std::string("\x93NUMPY") + version + '\0' + length + header + '\n' + data;
}

inline std::string npy_of(const std::string& descr, const std::string& shape, const std::string& data,
                          bool is_fortran = false, char version = 1) {
  return npy_with_header("{'descr': '" + descr + "', 'fortran_order': " + (is_fortran ? "True" : "False") +
                             ", 'shape': (" + shape + "), }",
                         data, version);
}

inline std::string safetensors_of(const std::string& header, const std::string& data) {
  return bytes_of(std::vector<std::uint64_t>{header.size()}) + header + data;
}

}  // namespace ulpfuzz::test
