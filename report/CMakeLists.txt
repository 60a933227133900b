ulpfuzz_add_library(report)
target_link_libraries(ulpfuzz_report PUBLIC ulpfuzz_bench)
ulpfuzz_compile_quickly(ulpfuzz_report)

ulpfuzz_embed_text(${CMAKE_CURRENT_SOURCE_DIR}/report.css ${CMAKE_CURRENT_SOURCE_DIR}/report.js)
target_include_directories(ulpfuzz_report PRIVATE ${PROJECT_BINARY_DIR}/embedded)
