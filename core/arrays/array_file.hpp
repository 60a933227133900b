// What each file format offers: arrays by name, read a box at a time. Bad files give an InputError.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/arrays/element_type.hpp"
#include "core/tensor.hpp"

namespace ulpfuzz {

struct Box {
  Axes first;
  Axes extent;
};

struct ArrayHeader {
  ElementType element;
  Axes shape;                 // as stored: the last axis is the fastest
  bool is_reversed = false;   // the writer meant the axes in the opposite order, as Fortran does
  std::optional<Axes> chunk;  // the block that can only be read whole
};

struct StoredArray {
  ArrayHeader header;

  // Gives the stored bytes of a box that is inside the array and not empty, in row-major order.
  std::function<void(const Box& box, std::byte* bytes)> read;
};

struct ArrayFile {
  // A format with one nameless array gives one empty name.
  std::function<std::vector<std::string>()> names;

  // Nothing if there is none of that name. The array may outlive this object.
  std::function<std::optional<StoredArray>(const std::string& name)> open;
};

// Detects the format from the file's content, not from its name.
ArrayFile open_array_file(const std::filesystem::path& path);

// A shape that a header claims, with one axis for a scalar. Refuses it if its size could overflow.
Axes claimed_shape(const std::vector<std::uint64_t>& extents);

}  // namespace ulpfuzz
