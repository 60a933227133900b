// What a target is told about one case.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <typeindex>

#include "ulpfuzz/plugin.h"
#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

using Index = std::int64_t;
using LaneStates = std::map<std::type_index, std::shared_ptr<void>>;

// Valid only during the call that it was passed to.
class Call {
 public:
  explicit Call(const ulpfuzz_call& call) : call_(&call) {}

  const ulpfuzz_tensor& tensor(std::string_view name) const {
    for (const ulpfuzz_tensor* const* operand = call_->operands; *operand != nullptr; ++operand) {
      if ((*operand)->name == name) return **operand;
    }
    throw std::logic_error("the op has no operand " + std::string(name));
  }

  View view(std::string_view name) const {
    const ulpfuzz_tensor& operand = tensor(name);
    View result{operand.data, {}, {}};
    for (int axis = 0; axis < operand.rank; ++axis) {
      result.shape[axis] = operand.shape[axis];
      result.strides[axis] = operand.strides[axis];
    }
    return result;
  }

  bool has(std::string_view operand) const { return tensor(operand).access != ULPFUZZ_ABSENT; }
  std::int32_t dtype(std::string_view operand) const { return tensor(operand).dtype; }
  Index dim(std::string_view name) const { return find(call_->dims, name).integer; }
  double attribute(std::string_view name) const { return find(call_->attributes, name).real; }
  Index option(std::string_view name) const { return find(call_->options, name).integer; }
  std::string_view choice(std::string_view name) const { return find(call_->options, name).text; }
  int compute_capability() const { return call_->compute_capability; }
  void* stream() const { return call_->stream; }
  void* workspace() const { return call_->workspace; }
  const ulpfuzz_call& abi() const { return *call_; }

  // One State per lane, made on first use: the place for a library's handle.
  template <class State>
  State& lane_state() const {
    std::shared_ptr<void>& state = (*static_cast<LaneStates*>(call_->lane))[typeid(State)];
    if (!state) state = std::make_shared<State>();
    return *static_cast<State*>(state.get());
  }

 private:
  static const ulpfuzz_setting& find(const ulpfuzz_settings& settings, std::string_view name) {
    for (Index i = 0; i < settings.count; ++i) {
      if (settings.items[i].name == name) return settings.items[i];
    }
    throw std::logic_error("there is no dim, attribute or option " + std::string(name));
  }

  const ulpfuzz_call* call_;
};

inline void require(bool condition, const char* otherwise) {
  if (!condition) throw Unsupported(otherwise);
}

}  // namespace ulpfuzz::api
