file(GLOB sources CONFIGURE_DEPENDS *.cpp report/*.cpp)
ulpfuzz_add_command(ulpfuzz_cli ulpfuzz ${sources})
target_link_libraries(ulpfuzz_cli PRIVATE ulpfuzz_fuzz ulpfuzz_bench CLI11::CLI11)
ulpfuzz_compile_quickly(*.cpp report/*.cpp)

ulpfuzz_embed_text(${CMAKE_CURRENT_SOURCE_DIR}/report/report.css ${CMAKE_CURRENT_SOURCE_DIR}/report/report.js)
target_include_directories(ulpfuzz_cli PRIVATE ${PROJECT_BINARY_DIR}/embedded)

add_library(ulpfuzz_bench_service OBJECT programs/bench_service.cpp)
target_link_libraries(ulpfuzz_bench_service PUBLIC ulpfuzz_bench)

add_executable(ulpfuzz-bench-worker programs/bench_worker_main.cpp)
target_link_libraries(ulpfuzz-bench-worker PRIVATE ulpfuzz_bench_service)
ulpfuzz_compile_quickly(programs/*.cpp)
ulpfuzz_install_private(ulpfuzz-bench-worker ${ULPFUZZ_PRIVATE_DIR})
