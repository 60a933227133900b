file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ulpfuzz_add_command(ulpfuzz_cli ulpfuzz ${sources})
target_link_libraries(ulpfuzz_cli PRIVATE ulpfuzz_fuzz ulpfuzz_report CLI11::CLI11)
ulpfuzz_compile_quickly(ulpfuzz_cli)

add_executable(ulpfuzz-worker worker/main.cpp)
target_link_libraries(ulpfuzz-worker PRIVATE ulpfuzz_search_job ulpfuzz_libfuzzer_driver ulpfuzz_bench)
ulpfuzz_compile_quickly(ulpfuzz-worker)
ulpfuzz_install_private(ulpfuzz-worker ${ULPFUZZ_PRIVATE_DIR})
