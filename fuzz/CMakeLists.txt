ulpfuzz_add_library(fuzz check custom search campaign pipeline pipeline/networks scoreboard repro minimize profile summary known cluster python)
target_link_libraries(ulpfuzz_fuzz PUBLIC ulpfuzz_reference ulpfuzz_runtime Threads::Threads)
target_include_directories(ulpfuzz_fuzz PRIVATE ${PROJECT_BINARY_DIR}/embedded)
set_source_files_properties(check/environment.cpp PROPERTIES COMPILE_DEFINITIONS ULPFUZZ_VERSION="${PROJECT_VERSION}")

ulpfuzz_compile_quickly(campaign/*.cpp cluster/*.cpp known/*.cpp minimize/*.cpp python/*.cpp repro/*.cpp summary/summary*.cpp scoreboard/scoreboard.cpp)

add_library(ulpfuzz_libfuzzer_driver OBJECT programs/libfuzzer_driver.cpp)
target_link_libraries(ulpfuzz_libfuzzer_driver PUBLIC ulpfuzz_fuzz ${ULPFUZZ_LIBFUZZER})

add_library(ulpfuzz_worker OBJECT programs/worker.cpp programs/search_job.cpp programs/batch_report.cpp programs/lane_batches.cpp)
target_link_libraries(ulpfuzz_worker PUBLIC ulpfuzz_fuzz)

add_executable(ulpfuzz-worker programs/worker_main.cpp)
target_link_libraries(ulpfuzz-worker PRIVATE ulpfuzz_worker ulpfuzz_libfuzzer_driver)
ulpfuzz_install_private(ulpfuzz-worker ${ULPFUZZ_PRIVATE_DIR})

ulpfuzz_add_command(ulpfuzz_libfuzzer ulpfuzz-libfuzzer programs/libfuzzer_main.cpp)
target_link_libraries(ulpfuzz_libfuzzer PRIVATE ulpfuzz_libfuzzer_driver)
