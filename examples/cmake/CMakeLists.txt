# A project that builds its kernel as a plug-in, and fuzzes it under ctest.
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_ULPFUZZ_IS_INSTALLED
#   cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.22)
project(my_kernels LANGUAGES CXX)

find_package(ulpfuzz 0.1 REQUIRED)
enable_testing()

ulpfuzz_add_plugin(my_kernels ../cpp/softmax.cpp)
target_compile_definitions(my_kernels PRIVATE FIXED)
ulpfuzz_add_test(softmax_is_right my_kernels TIME 2s)
