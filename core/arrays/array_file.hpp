// What each file format offers: arrays by name, read a box at a time. Bad files give an InputError.
#pragma once

#include <filesystem>
#include <memory>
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

class StoredArray {
 public:
  explicit StoredArray(const ArrayHeader& header) : header_(header) {}
  virtual ~StoredArray() = default;

  const ArrayHeader& header() const { return header_; }

  // The stored bytes of a box that is inside the array and not empty, in row-major order.
  virtual void read(const Box& box, std::byte* bytes) const = 0;

 private:
  ArrayHeader header_;
};

class ArrayFile {
 public:
  virtual ~ArrayFile() = default;

  // A format with one nameless array gives one empty name.
  virtual std::vector<std::string> names() const = 0;

  // Null if there is none of that name. The array may outlive this object.
  virtual std::unique_ptr<StoredArray> open(const std::string& name) const = 0;
};

// Detects the format from the file's content, not from its name.
std::unique_ptr<ArrayFile> open_array_file(const std::filesystem::path& path);

// A shape that a header claims, with one axis for a scalar. Refuses it if its size could overflow.
Axes claimed_shape(const std::vector<std::uint64_t>& extents);

}  // namespace ulpfuzz
