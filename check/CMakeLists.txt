ulpfuzz_add_library(check compile limits profile user_ops)
target_link_libraries(ulpfuzz_check PUBLIC ulpfuzz_reference ulpfuzz_runtime Threads::Threads)
target_compile_definitions(ulpfuzz_check PRIVATE ULPFUZZ_VERSION="${PROJECT_VERSION}")

add_executable(ulpfuzz-trial-load compile/programs/trial_load_main.cpp)
target_link_libraries(ulpfuzz-trial-load PRIVATE ulpfuzz_runtime ${CMAKE_DL_LIBS})
ulpfuzz_install_private(ulpfuzz-trial-load ${ULPFUZZ_PRIVATE_DIR})
