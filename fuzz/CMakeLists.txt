ulpfuzz_add_library(fuzz search campaign cluster pipeline pipeline/networks scoreboard)
target_link_libraries(ulpfuzz_fuzz PUBLIC ulpfuzz_minimize)
target_sources(ulpfuzz_fuzz PRIVATE job/compile_pacer.cpp job/compile_timer.cpp job/corpus_folder.cpp job/precompiler.cpp)
ulpfuzz_embed_text(${PROJECT_SOURCE_DIR}/corpus/known-library-faults.jsonc)
target_include_directories(ulpfuzz_fuzz PRIVATE ${PROJECT_BINARY_DIR}/embedded)

# libFuzzer looks for its hooks and counters in the program, so what calls it cannot be in a shared library.
add_library(ulpfuzz_libfuzzer_driver OBJECT libfuzzer/driver.cpp)
target_link_libraries(ulpfuzz_libfuzzer_driver PUBLIC ulpfuzz_fuzz ${ULPFUZZ_LIBFUZZER})

add_library(ulpfuzz_search_job OBJECT job/search_job.cpp job/batch_report.cpp job/lane_batches.cpp)
target_link_libraries(ulpfuzz_search_job PUBLIC ulpfuzz_fuzz)
ulpfuzz_unite(ulpfuzz_search_job)

ulpfuzz_add_command(ulpfuzz_libfuzzer ulpfuzz-libfuzzer libfuzzer/main.cpp)
target_link_libraries(ulpfuzz_libfuzzer PRIVATE ulpfuzz_libfuzzer_driver)
