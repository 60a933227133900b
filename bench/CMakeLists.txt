ulpfuzz_add_library(bench compare sweep)
target_link_libraries(ulpfuzz_bench PUBLIC ulpfuzz_fuzz PRIVATE benchmark::benchmark)

ulpfuzz_compile_quickly(result_files.cpp google_benchmark.cpp jobs.cpp this_environment.cpp compare/*.cpp)

if(ULPFUZZ_TESTS AND NOT ULPFUZZ_SANITIZE)
  add_executable(ulpfuzz-oracle-speed programs/oracle_speed.cpp)
  target_link_libraries(ulpfuzz-oracle-speed PRIVATE ulpfuzz_fuzz benchmark::benchmark)
  ulpfuzz_install_private(ulpfuzz-oracle-speed ${ULPFUZZ_PRIVATE_DIR})
endif()
