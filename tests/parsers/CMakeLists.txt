# Only a sanitizer build gives the fuzzer coverage, so no other builds it unless asked.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX coverage_hook)
add_executable(fuzz_parsers ${sources} ${PROJECT_SOURCE_DIR}/cli/case_flags.cpp)
target_link_libraries(fuzz_parsers PRIVATE ulpfuzz_fuzz ulpfuzz_report ${ULPFUZZ_LIBFUZZER})
ulpfuzz_unite(fuzz_parsers)
target_compile_definitions(fuzz_parsers PRIVATE ULPFUZZ_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           ULPFUZZ_TRACED=$<IF:$<BOOL:${ULPFUZZ_SANITIZE}>,true,false>)
target_compile_options(fuzz_parsers PRIVATE -Og)
add_dependencies(fuzz_parsers module_cpu module_libm module_planted.cpu)

add_library(coverage_hook OBJECT coverage_hook.cpp)
target_include_directories(coverage_hook PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(coverage_hook PRIVATE -O2 -fno-sanitize=all)

set(traced fuzz_parsers)
if(ULPFUZZ_SANITIZE)
  list(APPEND traced ulpfuzz_core ulpfuzz_runtime ulpfuzz_check ulpfuzz_findings ulpfuzz_minimize ulpfuzz_fuzz ulpfuzz_bench
       ulpfuzz_report)
else()
  set_target_properties(fuzz_parsers coverage_hook PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
foreach(target IN LISTS traced)
  target_compile_options(${target} PRIVATE -fsanitize-coverage=trace-pc)
  target_link_options(${target} PRIVATE LINKER:--wrap=__sanitizer_cov_trace_pc)
  target_link_libraries(${target} PRIVATE coverage_hook)
endforeach()
