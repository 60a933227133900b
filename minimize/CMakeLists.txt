ulpfuzz_add_library(minimize repro)
target_link_libraries(ulpfuzz_minimize PUBLIC ulpfuzz_worker)
ulpfuzz_compile_quickly(ulpfuzz_minimize)

set(recipe_headers portable.hpp format.hpp recipe.hpp fill_plan.hpp)
list(TRANSFORM recipe_headers PREPEND ${PROJECT_SOURCE_DIR}/core/)
ulpfuzz_embed_text(${recipe_headers} ${PROJECT_SOURCE_DIR}/kernels/runtime/host_guard_pages.hpp
                   ${PROJECT_SOURCE_DIR}/kernels/runtime/cuda/device_guard_pages.hpp)
target_include_directories(ulpfuzz_minimize PRIVATE ${PROJECT_BINARY_DIR}/embedded)
