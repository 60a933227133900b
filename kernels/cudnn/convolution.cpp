// The convolution algorithms of cuDNN's legacy API.
#include "kernels/cudnn/convolution_call.hpp"
#include "kernels/cudnn/convolution_rules.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kText =
#include "kernels/cudnn/convolution_call.hpp.text"
    ;

enum class Method { direct, atomic, fft, fft_tiling, winograd, winograd_nonfused };

// What an algorithm does not take.
enum Limit : unsigned {
  kNoStride = 1U << 0,
  kNoDilation = 1U << 1,
  kNoNhwc = 1U << 2,
  kNoF64InNhwc = 1U << 3,
  kNoF64 = 1U << 4,
  kNoBf16 = 1U << 5,
  kNoHalfCompute = 1U << 6,
  kOnlyLines = 1U << 7,
};
constexpr unsigned kTransformLimits = kNoStride | kNoDilation;
constexpr unsigned kFftLimits = kTransformLimits | kNoNhwc | kNoBf16 | kNoHalfCompute;

template <class Enum>
struct Algorithm {
  const char* name;
  Named<Enum> constant;
  Method method;
  unsigned limits = 0;
};

// These only save time: cuDNN refuses the same, and more.
void require_within(const Call& call, unsigned limits, TensorKind kind) {
  const auto refuse = [&](Limit limit, bool has_it, const char* why) {
    require((limits & limit) == 0 || !has_it, why);
  };
  const auto [stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups] = convolution_settings(call);
  const bool is_nhwc = kind.format == CUDNN_TENSOR_NHWC;
  refuse(kNoStride, stride_h > 1 || stride_w > 1, "this algorithm takes no stride");
  refuse(kNoDilation, dilation_h > 1 || dilation_w > 1, "this algorithm takes no dilation");
  refuse(kNoNhwc, is_nhwc, "this algorithm takes only NCHW");
  refuse(kNoF64InNhwc, is_nhwc && kind.type == CUDNN_DATA_DOUBLE, "this algorithm takes f64 only in NCHW");
  refuse(kNoF64, kind.type == CUDNN_DATA_DOUBLE, "this algorithm does not take f64");
  refuse(kNoBf16, kind.type == CUDNN_DATA_BFLOAT16, "this algorithm does not take bf16");
  refuse(kNoHalfCompute, call.choice("compute") == "half", "this algorithm does not take compute=half");
  refuse(kOnlyLines, call.dim("h") > 1 && call.dim("w") > 1, "this algorithm needs h or w to be 1");
}

void require_filter_fits(const Call& call, Method method, TensorKind kind) {
  constexpr Index kLargestFft = 256;
  const auto [stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups] = convolution_settings(call);
  const Index r = call.dim("r");
  const Index s = call.dim("s");
  require(method != Method::winograd || (r == 3 && s == 3), "this algorithm takes only 3 x 3 filters");
  require(method != Method::winograd_nonfused || (r == s && (r == 3 || r == 5)),
          "this algorithm takes only 3 x 3 and 5 x 5 filters");
  if (method != Method::fft && method != Method::fft_tiling) return;
  require(r > pad_h && s > pad_w, "this algorithm needs a filter that is larger than the padding");
  require(kind.type != CUDNN_DATA_DOUBLE || r == 1 || s == 1, "this algorithm takes f64 only if r or s is 1");
  require(method == Method::fft_tiling ||
              std::max(call.dim("h") + 2 * pad_h, call.dim("w") + 2 * pad_w) <= kLargestFft,
          "this algorithm takes padded images of up to 256 x 256");
}

Named<cudnnMathType_t> math_type(const Call& call) {
  const std::string_view math = call.choice("math");
  if (math == "fma") return ULPFUZZ_NAMED(CUDNN_FMA_MATH);
  if (math == "tensor_op") return ULPFUZZ_NAMED(CUDNN_TENSOR_OP_MATH);
  if (math == "conversion") return ULPFUZZ_NAMED(CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION);
  return ULPFUZZ_NAMED(CUDNN_DEFAULT_MATH);
}

Numerics numerics_of(const Call& call, Method method) {
  Numerics numerics{.tensor_cores = call.choice("math") != "fma",
                    .converts_inputs = call.choice("math") == "conversion",
                    .reduces_in_output = method == Method::atomic,
                    .atomics = method == Method::atomic};
  if (method == Method::fft || method == Method::fft_tiling) numerics.algorithm = ULPFUZZ_FFT;
  if (method == Method::winograd) numerics.algorithm = ULPFUZZ_WINOGRAD_4X4;
  if (method == Method::winograd_nonfused)
    numerics.algorithm = call.dim("r") == 3 ? ULPFUZZ_WINOGRAD_6X6 : ULPFUZZ_WINOGRAD_13X13;
  return numerics;
}

cudnnStatus_t ask_workspace(cudnnHandle_t handle, const LegacyConvolution& of,
                            cudnnConvolutionFwdAlgo_t algorithm, std::size_t* bytes) {
  return cudnnGetConvolutionForwardWorkspaceSize(handle, of.x.get(), of.w.get(), of.convolution.get(),
                                                 of.y.get(), algorithm, bytes);
}

cudnnStatus_t ask_workspace(cudnnHandle_t handle, const LegacyConvolution& of,
                            cudnnConvolutionBwdDataAlgo_t algorithm, std::size_t* bytes) {
  return cudnnGetConvolutionBackwardDataWorkspaceSize(handle, of.w.get(), of.y.get(), of.convolution.get(),
                                                      of.x.get(), algorithm, bytes);
}

cudnnStatus_t ask_workspace(cudnnHandle_t handle, const LegacyConvolution& of,
                            cudnnConvolutionBwdFilterAlgo_t algorithm, std::size_t* bytes) {
  return cudnnGetConvolutionBackwardFilterWorkspaceSize(handle, of.x.get(), of.y.get(), of.convolution.get(),
                                                        of.w.get(), algorithm, bytes);
}

template <class Enum>
Target legacy(ConvolutionPass pass, const char* summary, const std::vector<Algorithm<Enum>>& algorithms) {
  Target target = cudnn_target(pass.op, summary);
  target.options = {{"algorithm"}, {"math", {"default", "fma", "tensor_op", "conversion"}}, compute_option()};
  for (const Algorithm<Enum>& each : algorithms) target.options.front().choices.emplace_back(each.name);
  target.supports = [=](const Call& call) {
    compute_format(call, call.dtype(pass.x));
    require(call.choice("math") != "conversion" || call.dtype(pass.x) == ULPFUZZ_F32,
            "math=conversion is for f32");
    const Algorithm<Enum>& algorithm = algorithms.at(call.option("algorithm"));
    const TensorKind kind = pass.kind(call).resolve.value;
    require_within(call, algorithm.limits, kind);
    require_filter_fits(call, algorithm.method, kind);
  };
  target.prepare = [=](const Call& call, Plan& plan) {
    const Algorithm<Enum>& algorithm = algorithms.at(call.option("algorithm"));
    const auto kind = pass.kind(call);
    const auto compute = cudnn_type(compute_format(call, call.dtype(pass.x)));
    const auto math = math_type(call);
    const LegacyConvolution problem(call.view(pass.x), call.view(pass.w), call.view(pass.y),
                                    kind.resolve.value, convolution_settings(call), compute.resolve.value,
                                    math.resolve.value);
    std::size_t bytes = 0;
    check(ask_workspace(call.lane_state<CudnnHandle>().on(call.stream()), problem,
                        algorithm.constant.resolve.value, &bytes),
          "asking for the workspace's size");
    require(bytes <= kLargestWorkspace, "the algorithm needs a workspace of over 1 GiB");
    plan.workspace_bytes = static_cast<Index>(bytes);
    declare_numerics(call, call.dtype(pass.x), numerics_of(call, algorithm.method), plan.contract);
    plan.invoke(cudnn_convolve<Enum>, {"cudnn_convolve", kText, "-lcudnn"}, cudnn_handle(call),
                operand(pass.x), operand(pass.w), operand(pass.y), kind, convolution_settings(call), compute,
                math, algorithm.constant, workspace(), bytes, stream());
  };
  return target;
}

// The manual says that the forward DIRECT and the filter's WINOGRAD are not implemented.
const Registration kForward(legacy<cudnnConvolutionFwdAlgo_t>(
    kForwardPass, "cudnnConvolutionForward",
    {{"implicit_precomp_gemm", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM),
      Method::direct},
     {"implicit_gemm", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM), Method::direct},
     {"gemm", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_FWD_ALGO_GEMM), Method::direct, kNoNhwc | kNoHalfCompute},
     {"fft", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_FWD_ALGO_FFT), Method::fft, kFftLimits | kNoF64},
     {"fft_tiling", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING), Method::fft_tiling, kFftLimits},
     {"winograd", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD), Method::winograd,
      kTransformLimits | kNoF64 | kNoBf16 | kNoHalfCompute},
     {"winograd_nonfused", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED),
      Method::winograd_nonfused, kTransformLimits | kNoF64 | kNoNhwc}}));

const Registration kData(legacy<cudnnConvolutionBwdDataAlgo_t>(
    kDataPass, "cudnnConvolutionBackwardData",
    {{"1", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_DATA_ALGO_1), Method::direct, kNoF64InNhwc},
     {"0", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_DATA_ALGO_0), Method::atomic, kNoF64InNhwc},
     {"fft", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT), Method::fft, kFftLimits | kNoF64},
     {"fft_tiling", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING), Method::fft_tiling,
      kFftLimits},
     {"winograd", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD), Method::winograd,
      kTransformLimits | kNoF64 | kNoBf16 | kNoHalfCompute},
     {"winograd_nonfused", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED),
      Method::winograd_nonfused, kTransformLimits | kNoF64 | kNoNhwc}}));

const Registration kFilter(legacy<cudnnConvolutionBwdFilterAlgo_t>(
    kFilterPass, "cudnnConvolutionBackwardFilter",
    {{"1", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1), Method::direct, kNoF64InNhwc},
     {"0", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0), Method::atomic, kNoF64InNhwc | kNoHalfCompute},
     {"3", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3), Method::atomic,
      kNoNhwc | kNoDilation | kNoHalfCompute},
     {"fft", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT), Method::fft, kFftLimits | kNoF64},
     {"fft_tiling", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING), Method::fft_tiling,
      kFftLimits | kOnlyLines},
     {"winograd_nonfused", ULPFUZZ_NAMED(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED),
      Method::winograd_nonfused, kTransformLimits | kNoF64 | kNoNhwc}}));

}  // namespace
}  // namespace ulpfuzz::api
