ulpfuzz_add_library(runtime)
target_link_libraries(ulpfuzz_runtime PUBLIC ulpfuzz_core ulpfuzz_api PRIVATE ${CMAKE_DL_LIBS})

if(ULPFUZZ_HAS_CUDA)
  add_library(ulpfuzz_cuda_device MODULE cuda/cuda_device.cpp cuda/launch_trace.cpp cuda/element_passes.cu
              cuda/shared_memory.cu)
  target_link_libraries(ulpfuzz_cuda_device PRIVATE ulpfuzz_runtime CUDA::cudart_static ${CMAKE_DL_LIBS})
  target_compile_options(ulpfuzz_cuda_device PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  set_target_properties(ulpfuzz_cuda_device PROPERTIES PREFIX "" OUTPUT_NAME cuda_device)
  ulpfuzz_install_private(ulpfuzz_cuda_device ${ULPFUZZ_PRIVATE_DIR})
  # CUPTI is opened at run time, so that a machine without it loses only the kernel names.
  if(ULPFUZZ_CUPTI AND ULPFUZZ_CUPTI_INCLUDE)
    target_include_directories(ulpfuzz_cuda_device SYSTEM PRIVATE ${ULPFUZZ_CUPTI_INCLUDE})
    target_compile_definitions(ulpfuzz_cuda_device PRIVATE ULPFUZZ_CUPTI_PATH="${ULPFUZZ_CUPTI}")
  endif()

  add_library(ulpfuzz_cuda_stopwatch MODULE cuda/cuda_stopwatch.cpp cuda/gate.cu)
  target_link_libraries(ulpfuzz_cuda_stopwatch PRIVATE ulpfuzz_runtime CUDA::cudart_static)
  set_target_properties(ulpfuzz_cuda_stopwatch PROPERTIES PREFIX "" OUTPUT_NAME cuda_stopwatch)
  ulpfuzz_install_private(ulpfuzz_cuda_stopwatch ${ULPFUZZ_PRIVATE_DIR})
endif()
