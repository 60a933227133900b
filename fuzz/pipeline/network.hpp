// A Network is the plan of a pipeline: the ops of one training step, and their tensors. It names no target.
#pragma once

#include "reference/op/op.hpp"

namespace ulpfuzz {

// An expression in dims and derived dims, as AxisFormula reads it: "n*channels*h".
using Formula = std::string;

struct NetworkTensor {
  std::string name;
  std::vector<std::string> axes;  // dims or derived dims
  std::string recipe = "normal";  // its default values
  int scale = 0;
  std::string label_dim;  // for labels
};

struct NetworkStage {
  std::string name;
  std::string op;
  std::string settings;  // the op's dims and attributes as formulas: "m=rows n=hidden"

  // The tensor for each of the op's operands: "a=x b=w.T c=z". A tensor takes the shape of the operand, with
  // its elements in row-major order; ".T" first swaps the last two axes. Optional operands that are not named
  // are left out, and such outputs are judged and then dropped.
  std::string operands;
};

// The gradient of mean((output - wanted)^2). No library has an op for it, so the host works it out.
struct SquaredError {
  std::string output;
  std::string wanted;
  std::string gradient;
};

// A planted twin runs every stage of one op on `planted.DEVICE.OP.VARIANT`.
struct PlantedTwin {
  std::string op;
  std::string variant;
};

struct Network {
  std::string name;
  std::string summary;
  std::vector<DimSpec> dims;
  std::vector<Setting<Formula>> derived_dims;
  Index steps = 3;
  std::string optimizer = "sgd";
  std::vector<NetworkTensor> data;
  std::vector<NetworkTensor> parameters;  // after each step, NAME is updated by the tensor grad_NAME
  std::vector<NetworkStage> forward;
  std::optional<SquaredError> loss;
  std::vector<NetworkStage> backward;
  std::vector<PlantedTwin> twins;
};

// A network's file makes it known with one such object at namespace scope.
struct NetworkRegistration {
  explicit NetworkRegistration(Network network);
};

}  // namespace ulpfuzz
