#include "cli/worker/bench_service.hpp"

int main(int argc, char** argv) { return ulpfuzz::run_bench_worker({argv, argv + argc}); }
