// cuDNN's legacy batch normalisation, as frameworks call it.
#include <algorithm>
#include <limits>

#include "kernels/cudnn/batch_norm_call.hpp"
#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kText =
#include "kernels/cudnn/cudnn_status.hpp.text"
// Last, as it uses the other.
#include "kernels/cudnn/batch_norm_call.hpp.text"
    ;

int cudnn_type(std::int32_t dtype) {
  switch (dtype) {
    case ULPFUZZ_F64: return CUDNN_DATA_DOUBLE;
    case ULPFUZZ_F16: return CUDNN_DATA_HALF;
    case ULPFUZZ_BF16: return CUDNN_DATA_BFLOAT16;
    default: return CUDNN_DATA_FLOAT;
  }
}

int cudnn_format(const View& view) {
  const Index c = view.shape[1];
  const Index h = view.shape[2];
  const Index w = view.shape[3];
  const auto has_strides = [&](std::initializer_list<Index> strides) {
    return std::equal(strides.begin(), strides.end(), view.strides);
  };
  if (has_strides({c * h * w, h * w, w, 1})) return CUDNN_TENSOR_NCHW;
  require(has_strides({c * h * w, 1, c * w, c}), "it takes only packed NCHW and NHWC tensors");
  return CUDNN_TENSOR_NHWC;
}

void supports(const Call& call) {
  const Index elements = call.dim("n") * call.dim("c") * call.dim("h") * call.dim("w");
  require(elements > 0 && elements <= std::numeric_limits<int>::max(),
          "a tensor has from 1 to 2^31 - 1 elements");
  require(call.has("weight") && call.has("bias"), "it needs weight and bias");
  require(cudnn_format(call.view("x")) == cudnn_format(call.view("out")), "x and out need the same layout");
}

void prepare(const Call& call, Plan& plan) {
  call.lane_state<CudnnHandle>();
  const int mode =
      call.choice("mode") == "spatial" ? CUDNN_BATCHNORM_SPATIAL : CUDNN_BATCHNORM_SPATIAL_PERSISTENT;
  // The API reference: in NCHW, this mode may sum in scaled integers, whose overflow gives NaN or Inf.
  plan.contract.narrow_range = mode == CUDNN_BATCHNORM_SPATIAL_PERSISTENT &&
                               call.attribute("training") != 0 &&
                               cudnn_format(call.view("x")) == CUDNN_TENSOR_NCHW;
  plan.invoke(cudnn_batch_norm, {"cudnn_batch_norm", kText, "-lcudnn"},
              lane_state<CudnnHandle>("CudnnHandle"), operand("x"), operand("running_mean"),
              operand("running_var"), operand("weight"), operand("bias"), operand("out"),
              operand("save_mean"), operand("save_invstd"), call.attribute("training") != 0,
              call.attribute("momentum"), call.attribute("eps"), cudnn_type(call.dtype("x")),
              cudnn_format(call.view("x")), mode, stream());
}

std::string version() {
  constexpr std::size_t kMajor = 10000;
  const std::size_t number = cudnnGetVersion();
  return "cuDNN " + std::to_string(number / kMajor) + "." + std::to_string(number % kMajor / 100) + "." +
         std::to_string(number % 100);
}

const LibraryVersion kVersion(version());
const Registration kTarget({.name = "cudnn.batch_norm",
                            .op = "batch_norm",
                            .summary = "cudnnBatchNormalizationForwardTraining and ForwardInference",
                            .device = ULPFUZZ_CUDA,
                            .dtypes = {"f32", "f64", "f16", "bf16"},
                            .layouts = ULPFUZZ_PERMUTED,
                            .options = {{"mode", {"spatial", "persistent"}}},
                            .supports = supports,
                            .prepare = prepare});

}  // namespace
}  // namespace ulpfuzz::api
