ulpfuzz_add_library(bench results timing sweep compare)
target_link_libraries(ulpfuzz_bench PUBLIC ulpfuzz_worker PRIVATE benchmark::benchmark)

if(ULPFUZZ_TESTS AND NOT ULPFUZZ_SANITIZE)
  add_executable(ulpfuzz-oracle-speed programs/oracle_speed.cpp)
  target_link_libraries(ulpfuzz-oracle-speed PRIVATE ulpfuzz_check benchmark::benchmark)
  ulpfuzz_install_private(ulpfuzz-oracle-speed ${ULPFUZZ_PRIVATE_DIR})
endif()
