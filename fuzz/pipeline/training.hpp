// One run of a pipeline: its tensors, kept on the host between stages, in row-major order.
#pragma once

#include <map>

#include "fuzz/pipeline/pipeline.hpp"

namespace ulpfuzz {

class Training {
 public:
  // Makes the data and the parameters from the case's recipes. Both arguments must outlive it.
  Training(const Pipeline& pipeline, const Case& test_case);

  // The stage's operands, in its shapes. A tensor that is new holds zeros.
  Tensors operands(const Stage& stage);

  // Keeps what the stage wrote.
  void keep(const Stage& stage, const Tensors& outputs);

  // What the host does between the forward and the backward stages.
  void take_loss_gradient();

  // The tensor, flattened to one axis.
  TensorView tensor(const std::string& name);

  // How far the parameters are from those of another run of the same case, and from their starting values.
  Drift drift_from(Training& other, Index steps);

 private:
  struct Stored {
    DType dtype;
    Index count;
    std::vector<std::byte> bytes;
  };

  TensorView view(const std::string& name, DType dtype, const Geometry& geometry);
  void make_operand(int operand, const std::string& name);

  const Pipeline& pipeline_;
  const Case& case_;
  std::map<std::string, Stored> tensors_;
};

}  // namespace ulpfuzz
