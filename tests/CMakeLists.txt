find_package(GTest REQUIRED)
include(GoogleTest)

add_compile_options(${ULPFUZZ_QUICK_TO_COMPILE})
set_source_files_properties(reference/long_sums_test.cpp PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(ulpfuzz_test_support STATIC ${support})
target_link_libraries(ulpfuzz_test_support PUBLIC ulpfuzz_fuzz ulpfuzz_bench GTest::gtest GTest::gmock)
target_compile_definitions(ulpfuzz_test_support PRIVATE ULPFUZZ_CORPUS="${PROJECT_SOURCE_DIR}/corpus")
ulpfuzz_unite(ulpfuzz_test_support)

function(ulpfuzz_add_tests name label)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ulpfuzz_test_support GTest::gtest_main)
  ulpfuzz_unite(${name})
  add_dependencies(${name} programs)
  gtest_discover_tests(${name} DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES LABELS ${label} TIMEOUT 900)
endfunction()

ulpfuzz_add_tests(cpu_tests cpu core/*.cpp reference/*.cpp kernels/*.cpp fuzz/*.cpp bench/*.cpp cli/*.cpp)
target_compile_definitions(cpu_tests PRIVATE ULPFUZZ_CMAKE="${CMAKE_COMMAND}" ULPFUZZ_BUILD_DIR="${PROJECT_BINARY_DIR}"
                           ULPFUZZ_C_MODULE="$<TARGET_FILE:c_module>")

# A module in plain C, to hold the ABI to what C can say.
add_library(c_module MODULE modules/c_module.c)
target_link_libraries(c_module PRIVATE ulpfuzz_api)
add_dependencies(cpu_tests c_module)

# Targets that misbehave towards ulpfuzz itself. Tests copy it into an installed tree.
add_library(unruly_module MODULE modules/unruly.cpp)
target_link_libraries(unruly_module PRIVATE ulpfuzz_api)
add_dependencies(cpu_tests unruly_module)
target_compile_definitions(cpu_tests PRIVATE ULPFUZZ_UNRULY_MODULE="$<TARGET_FILE:unruly_module>")

# Likewise, bugs that are hard to minimise.
add_library(elusive_module MODULE modules/elusive.cpp)
target_link_libraries(elusive_module PRIVATE ulpfuzz_api)
add_dependencies(cpu_tests elusive_module)
target_compile_definitions(cpu_tests PRIVATE ULPFUZZ_ELUSIVE_MODULE="$<TARGET_FILE:elusive_module>")

# Kernels as users hook them up, mistakes included.
add_library(own_kernels MODULE modules/own_kernels.cpp)
target_link_libraries(own_kernels PRIVATE ulpfuzz_api)
add_dependencies(cpu_tests own_kernels)
target_compile_definitions(cpu_tests PRIVATE ULPFUZZ_OWN_KERNELS="$<TARGET_FILE:own_kernels>")

# Kernels that keep state between calls.
add_library(stateful_module MODULE modules/stateful.cpp)
target_link_libraries(stateful_module PRIVATE ulpfuzz_api)
add_dependencies(cpu_tests stateful_module)
target_compile_definitions(cpu_tests PRIVATE ULPFUZZ_STATEFUL_MODULE="$<TARGET_FILE:stateful_module>")

# Ops of a user's own, on which the estimated budget is calibrated.
add_library(own_ops_module MODULE modules/own_ops.cpp)
target_link_libraries(own_ops_module PRIVATE ulpfuzz_api ulpfuzz_core)
add_dependencies(cpu_tests own_ops_module)
target_compile_definitions(cpu_tests PRIVATE ULPFUZZ_OWN_OPS_MODULE="$<TARGET_FILE:own_ops_module>")

# Pretend GPUs, for the supervisor.
add_library(mock_gpu_module MODULE modules/mock_gpu.cpp)
target_link_libraries(mock_gpu_module PRIVATE ulpfuzz_api ulpfuzz_runtime)
add_dependencies(cpu_tests mock_gpu_module)
target_compile_definitions(cpu_tests PRIVATE ULPFUZZ_MOCK_GPU_MODULE="$<TARGET_FILE:mock_gpu_module>"
                           ULPFUZZ_SOAK="${PROJECT_SOURCE_DIR}/scripts/soak.py")

if(HDF5_FOUND)
  add_executable(write_hdf5 modules/write_hdf5.c)
  target_link_libraries(write_hdf5 PRIVATE hdf5::hdf5)
  add_dependencies(cpu_tests write_hdf5)
  target_compile_definitions(cpu_tests PRIVATE ULPFUZZ_WRITE_HDF5="$<TARGET_FILE:write_hdf5>")
endif()

add_subdirectory(parsers)

# Python cannot load a sanitized library. scripts/test makes the environment.
if(NOT ULPFUZZ_SANITIZE)
  set(ULPFUZZ_TEST_PYTHON ${PROJECT_BINARY_DIR}/python-env/bin/python CACHE FILEPATH
      "A Python with the packages that scripts/setup.sh lists")
  file(GLOB python_tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/tests/test_*.py)
  # On one core ulpfuzz starts no spare workers, each of which would import PyTorch or ml_dtypes, and PyTorch
  # does not wake a second thread for each small op. The other files keep spares, lanes and threads under
  # test, and those that race a clock must stay among them.
  set(on_one_core attention definitions docs fitting formats matches_chunked model_layouts problems quantized
      recorded_steps repro_torch serving sizes torch torch_compiled typical_error)
  list(TRANSFORM on_one_core PREPEND test_)
  foreach(file IN LISTS python_tests)
    cmake_path(GET file STEM name)
    set(flags -q -rs -p no:cacheprovider)
    if(name IN_LIST on_one_core)
      list(APPEND flags --one-core=${CMAKE_CURRENT_BINARY_DIR})
    endif()
    add_test(NAME Python.${name} COMMAND ${ULPFUZZ_TEST_PYTHON} -m pytest ${flags} ${file})
    # pytest exits with 5 if the whole file skips, as those for a GPU do without one.
    set_tests_properties(Python.${name} PROPERTIES LABELS cpu TIMEOUT 900 SKIP_RETURN_CODE 5
                         ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/${ULPFUZZ_PRIVATE_DIR}/python)
  endforeach()
endif()

if(ULPFUZZ_SANITIZE AND NOT ULPFUZZ_HAS_CUDA)
  return()  # the rest would take long to build, and could never run
endif()

# The GPU tests are installed, so that they can run on a machine that has a GPU and no compiler.
ulpfuzz_add_tests(gpu_tests gpu gpu/*.cpp)
ulpfuzz_install_private(gpu_tests ${ULPFUZZ_PRIVATE_DIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/tests DESTINATION share/ulpfuzz/python PATTERN __pycache__ EXCLUDE)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/ulpfuzz-gpu-tests DESTINATION bin)
