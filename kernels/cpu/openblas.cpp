#include <cblas.h>

#include "kernels/common/blas_target.hpp"

namespace ulpfuzz::api {
namespace {

template <class T, auto kGemm>
void multiply(const Call& call) {
  const BlasProduct product = blas_product(call);
  const auto transposition = [](const BlasMatrix& matrix) {
    return matrix.transposed ? CblasTrans : CblasNoTrans;
  };
  const auto size = [](Index value) { return static_cast<blasint>(value); };
  for (Index i = 0; i < product.batch && product.c.rows * product.c.columns > 0; ++i) {
    const auto data = [i](const BlasMatrix& matrix) {
      return static_cast<T*>(matrix.data) + i * matrix.batch_stride;
    };
    kGemm(CblasColMajor, transposition(product.a), transposition(product.b), size(product.c.rows),
          size(product.c.columns), size(product.k), static_cast<T>(call.attribute("alpha")), data(product.a),
          size(product.a.leading), data(product.b), size(product.b.leading),
          static_cast<T>(call.attribute("beta")), data(product.c), size(product.c.leading));
  }
}

// Lanes already use every core, and the library's own threads would split sums by their number.
std::string configure_library() {
  openblas_set_num_threads(1);
  const std::string config = openblas_get_config();
  return config.substr(0, config.find(' ', config.find(' ') + 1)) + " (" + openblas_get_corename() + ")";
}

void prepare(const Call& call, Plan& plan) {
  plan.run = call.dtype("a") == ULPFUZZ_F64 ? multiply<double, cblas_dgemm> : multiply<float, cblas_sgemm>;
}

const LibraryVersion kVersion(configure_library());
const Registration kTarget({.name = "openblas.matmul",
                            .op = "matmul",
                            .summary = "cblas_sgemm and cblas_dgemm, on one thread",
                            .dtypes = {"f32", "f64"},
                            .layouts = kBlasLayouts,
                            .supports = require_32_bit_blas,
                            .prepare = prepare});

}  // namespace
}  // namespace ulpfuzz::api
