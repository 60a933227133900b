#include "cli/worker/run_worker.hpp"

int main(int argc, char** argv) { return ulpfuzz::run_worker({argv, argv + argc}); }
