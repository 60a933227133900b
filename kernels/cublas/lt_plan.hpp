// Chooses an algorithm of cublasLtMatmul by its heuristic, and makes the call and its repro.
#pragma once

#include "kernels/cublas/lt_matmul_call.hpp"
#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {

// A case in cuBLASLt's terms. Each string names an operand, or is empty for a null pointer.
struct LtProblem {
  cublasComputeType_t compute;
  cublasOperation_t op_a;
  cublasOperation_t op_b;
  bool fast_accum = false;
  int batch = 1;
  double alpha = 1;
  double beta = 0;
  std::string a, b, c, d;
  std::vector<LtMatrix> matrices = {};  // of A, B, C and D

  std::string a_scale = {}, b_scale = {}, bias = {};
  int a_mode = 0;
  int b_mode = 0;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
};

// The rank of the algorithm among those that the heuristic offers.
Option heuristic_option();

// The target must have the options "heuristic", "workspace" and "reduction".
void plan_lt_matmul(const Call& call, const LtProblem& lt, Plan& plan);

}  // namespace ulpfuzz::api
