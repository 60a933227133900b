// Every op's screen, for an engine to compile. A test holds that no built-in op is missing.
#pragma once

#include "reference/ops/activation_gradients.hpp"
#include "reference/ops/activations.hpp"
#include "reference/ops/algebraic.hpp"
#include "reference/ops/attention_screen.hpp"
#include "reference/ops/batch_norm.hpp"
#include "reference/ops/conv2d_screen.hpp"
#include "reference/ops/cross_entropy.hpp"
#include "reference/ops/exponentials.hpp"
#include "reference/ops/gated_activations.hpp"
#include "reference/ops/group_norm.hpp"
#include "reference/ops/layer_norm.hpp"
#include "reference/ops/matmul.hpp"
#include "reference/ops/optimizers.hpp"
#include "reference/ops/pool2d.hpp"
#include "reference/ops/pool2d_max_gradient.hpp"
#include "reference/ops/reductions.hpp"
#include "reference/ops/rope.hpp"
#include "reference/ops/softmax.hpp"
#include "reference/ops/trigonometric.hpp"

namespace ulpfuzz::ops {

template <class... Screened>
struct ScreenList {
  // Calls body(std::type_identity<Screened>) for the program's own.
  template <class Body>
  static void visit(const ScreenProgram& program, Body body) {
    if (!((program.type == typeid(Screened) && (body(std::type_identity<Screened>()), true)) || ...))
      throw std::logic_error("an op's screen is not in reference/ops/screens.hpp");
  }

  static ScreenPlan plan(const ScreenProgram& program, const PlainCase& inputs) {
    ScreenPlan plan;
    visit(program, [&]<class Own>(std::type_identity<Own> /*type*/) {
      ScreenTables tables(plan);
      Own(*reinterpret_cast<const typename Own::Constants*>(program.constants.data()), inputs, tables,
          program.variant);
    });
    return plan;
  }
};

template <class... Function>
using WithFunctions =
    ScreenList<MatmulScreen, ConvolutionScreen, pool2d::RectangleScreen, pool2d::MaxGradientScreen,
               FormulaScreen<ActivationGradient, Activation>, FormulaScreen<Adam>, FormulaScreen<Attention>,
               FormulaScreen<BatchNorm>, FormulaScreen<BatchNormGradient>, FormulaScreen<CrossEntropy>,
               FormulaScreen<GatedActivation, Gate>, FormulaScreen<GroupNorm>,
               FormulaScreen<GroupNormGradient>, FormulaScreen<Reduction, Statistic>, FormulaScreen<Rope>,
               FormulaScreen<RowNorm>, FormulaScreen<RowNormGradient>, FormulaScreen<RunningSum>,
               FormulaScreen<Sgd>, FormulaScreen<Softmax, SoftmaxKind>, ElementwiseScreen<Function>...>;

using Screens = WithFunctions<Cos, Div, Erf, Exp, Gelu, Log, Pow, Relu, Rsqrt, Sigmoid, Sin, Sqrt, Tanh>;

}  // namespace ulpfuzz::ops
