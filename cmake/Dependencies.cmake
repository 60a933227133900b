find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(benchmark 1.7 REQUIRED)

# libFuzzer without its main(). It comes with clang's runtime, and links into g++ programs too.
file(GLOB clang_runtime_folders
     /usr/lib/llvm-*/lib/clang/*/lib/linux /usr/lib*/clang/*/lib/linux /usr/lib*/clang/*/lib/*-linux-gnu)
list(SORT clang_runtime_folders COMPARE NATURAL ORDER DESCENDING)
find_library(ULPFUZZ_LIBFUZZER
             NAMES libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a libclang_rt.fuzzer_no_main.a
             NAMES_PER_DIR HINTS ${clang_runtime_folders})
if(NOT ULPFUZZ_LIBFUZZER)
  message(FATAL_ERROR "libFuzzer was not found. Install libclang-rt-dev, or set ULPFUZZ_LIBFUZZER to "
                      "the path of libclang_rt.fuzzer_no_main.")
endif()

find_library(ULPFUZZ_OPENBLAS openblas)
find_path(ULPFUZZ_OPENBLAS_INCLUDE openblas_config.h PATH_SUFFIXES openblas)

find_package(HDF5 1.10 COMPONENTS C)

set(ULPFUZZ_HAS_CUDA OFF)
if(ULPFUZZ_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
               PATH_SUFFIXES bin)
endif()
if(ULPFUZZ_CUDA AND CMAKE_CUDA_COMPILER)
  # The local GPUs, or Hopper where there is none. A plain number gives machine code plus PTX.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET)
    string(REPLACE "." "" capabilities "${capabilities}")
    string(REGEX MATCHALL "[0-9]+" capabilities "${capabilities}")
    list(REMOVE_DUPLICATES capabilities)
    if(failed OR NOT capabilities)
      set(capabilities 90)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${capabilities} CACHE STRING "GPU architectures to build for")
  endif()
  enable_language(CUDA)
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake knows the flag from 3.25.2 on
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_STANDARD_REQUIRED ON)
  find_package(CUDAToolkit 12 REQUIRED)
  find_path(ULPFUZZ_CUPTI_INCLUDE cupti.h
            HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/include)
  find_library(ULPFUZZ_CUPTI cupti HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/lib64)
  find_path(ULPFUZZ_CUDNN_INCLUDE cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(ULPFUZZ_CUDNN cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
  set(ULPFUZZ_HAS_CUDA ON)
else()
  message(STATUS "No CUDA Toolkit: building the CPU targets only")
endif()
