ulpfuzz_add_library(check compile limits profile user_ops)
target_link_libraries(ulpfuzz_check PUBLIC ulpfuzz_reference ulpfuzz_runtime Threads::Threads)
target_compile_definitions(ulpfuzz_check PRIVATE ULPFUZZ_VERSION="${PROJECT_VERSION}")

add_executable(ulpfuzz-trial-load compile/programs/trial_load_main.cpp)
target_link_libraries(ulpfuzz-trial-load PRIVATE ulpfuzz_runtime ${CMAKE_DL_LIBS})
ulpfuzz_install_private(ulpfuzz-trial-load ${ULPFUZZ_PRIVATE_DIR})

if(ULPFUZZ_HAS_CUDA)
  add_library(ulpfuzz_cuda_screen MODULE screen/cuda/cuda_screen.cpp screen/cuda/screen_kernels.cu)
  target_link_libraries(ulpfuzz_cuda_screen PRIVATE ulpfuzz_reference ulpfuzz_runtime CUDA::cudart_static)
  # With no fused multiply-add, a formula gives the host's bits.
  target_compile_options(ulpfuzz_cuda_screen PRIVATE
                         "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--fmad=false;-Werror=cross-execution-space-call>")
  set_target_properties(ulpfuzz_cuda_screen PROPERTIES PREFIX "" OUTPUT_NAME cuda_screen)
  ulpfuzz_install_private(ulpfuzz_cuda_screen ${ULPFUZZ_PRIVATE_DIR})
endif()
