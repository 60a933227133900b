ulpfuzz_add_library(core)
target_include_directories(ulpfuzz_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ulpfuzz_core PUBLIC fmt::fmt nlohmann_json::nlohmann_json PRIVATE OpenMP::OpenMP_CXX)
