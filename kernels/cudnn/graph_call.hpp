#pragma once

#include <array>
#include <vector>

#include "kernels/cudnn/handles_call.hpp"

namespace ulpfuzz::api {

// A descriptor of the backend API. It keeps alive those that it refers to.
class Node {
 public:
  explicit Node(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created = nullptr;
    CUDNN_CALL(cudnnBackendCreateDescriptor, type, &created);
    owned_ = {created, cudnnBackendDestroyDescriptor};
  }

  cudnnBackendDescriptor_t get() const { return owned_.get(); }

  Node& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const void* values,
            std::size_t count = 1) {
    CUDNN_CALL(cudnnBackendSetAttribute, get(), name, type, static_cast<std::int64_t>(count), values);
    return *this;
  }
  Node& numbers(cudnnBackendAttributeName_t name, const std::vector<std::int64_t>& values) {
    return set(name, CUDNN_TYPE_INT64, values.data(), values.size());
  }
  Node& link(cudnnBackendAttributeName_t name, const std::vector<Node>& nodes) {
    std::vector<cudnnBackendDescriptor_t> descriptors;
    for (const Node& node : nodes) {
      descriptors.push_back(node.get());
      linked_.insert(linked_.end(), node.linked_.begin(), node.linked_.end());
      linked_.push_back(node.owned_);
    }
    return nodes.empty() ? *this
                         : set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<void*>(descriptors.data()),
                               nodes.size());
  }
  Node finalize() const {
    CUDNN_CALL(cudnnBackendFinalize, get());
    return *this;
  }

 private:
  std::vector<std::shared_ptr<void>> linked_;
  std::shared_ptr<void> owned_;
};

inline Node tensor_node(const View& view, std::int64_t id, cudnnDataType_t type) {
  return Node(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type)
      .numbers(CUDNN_ATTR_TENSOR_DIMENSIONS, std::vector<std::int64_t>(view.shape, view.shape + 4))
      .numbers(CUDNN_ATTR_TENSOR_STRIDES, std::vector<std::int64_t>(view.strides, view.strides + 4))
      .numbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .numbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {32})
      .finalize();
}

// An operation's type, and its attributes for x, w, y, the convolution, alpha and beta.
struct GraphPass {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t x, w, y, convolution, alpha, beta;
};

inline const GraphPass kGraphForward{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};

inline const GraphPass kGraphData{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};

inline const GraphPass kGraphFilter{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};

// `settings` are the stride, padding and dilation, each for h and then w; the shapes imply the groups.
inline Node convolution_node(const GraphPass& pass, const View& x, const View& w, const View& y,
                             TensorKind kind, const std::array<std::int64_t, 7>& settings,
                             cudnnDataType_t compute) {
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  const Node convolution = Node(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                               .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &compute)
                               .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode)
                               .numbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
                               .numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {settings[0], settings[1]})
                               .numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {settings[2], settings[3]})
                               .numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {settings[2], settings[3]})
                               .numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {settings[4], settings[5]})
                               .finalize();
  const auto scalar = kind.type == CUDNN_DATA_DOUBLE ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
  return Node(pass.type)
      .link(pass.x, {tensor_node(x, 'x', kind.type)})
      .link(pass.w, {tensor_node(w, 'w', kind.type)})
      .link(pass.y, {tensor_node(y, 'y', kind.type)})
      .link(pass.convolution, {convolution})
      .set(pass.alpha, scalar, kind.scalar(1))
      .set(pass.beta, scalar, kind.scalar(0))
      .finalize();
}

inline Node graph_node(const CudnnHandle& cudnn, const Node& operation) {
  cudnnHandle_t handle = cudnn.owned.get();
  return Node(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .link(CUDNN_ATTR_OPERATIONGRAPH_OPS, {operation})
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, static_cast<void*>(&handle))
      .finalize();
}

// Each is a cudnnBackendKnobType_t and its value.
using Knobs = std::vector<std::array<std::int64_t, 2>>;

struct EnginePlan {
  EnginePlan(const CudnnHandle& handle, const Node& operation, std::int64_t global_index, const Knobs& knobs)
      : cudnn(handle) {
    std::vector<Node> choices;
    for (const auto& [number, value] : knobs) {
      const auto type = static_cast<cudnnBackendKnobType_t>(number);
      choices.push_back(Node(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                            .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, &type)
                            .numbers(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, {value})
                            .finalize());
    }
    const Node engine = Node(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                            .link(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph_node(cudnn, operation)})
                            .numbers(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {global_index})
                            .finalize();
    const Node configuration = Node(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
                                   .link(CUDNN_ATTR_ENGINECFG_ENGINE, {engine})
                                   .link(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, choices)
                                   .finalize();
    cudnnHandle_t raw = cudnn.owned.get();
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, static_cast<void*>(&raw))
        .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration})
        .finalize();
  }

  CudnnHandle cudnn;
  Node plan{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
};

inline void cudnn_run_engine(const EnginePlan& engine, View x, View w, View y, void* workspace,
                             void* stream) {
  void* pointers[] = {x.data, w.data, y.data};
  const Node pack =
      Node(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, static_cast<void*>(pointers), 3)
          .numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {'x', 'w', 'y'})
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, static_cast<void*>(&workspace))
          .finalize();
  CUDNN_CALL(cudnnBackendExecute, engine.cudnn.on(stream), engine.plan.get(), pack.get());
}

}  // namespace ulpfuzz::api
