ulpfuzz_add_library(reference op bounds bounds/formula ops judge estimate)
target_link_libraries(ulpfuzz_reference PUBLIC ulpfuzz_core PRIVATE Boost::headers)
# Neither changes a result. They let loops with roots and choices use vector instructions.
target_compile_options(ulpfuzz_reference PRIVATE -fno-math-errno -fno-trapping-math)
# GCC's optimiser raises false alarms inside Boost's shifts, which a system include does not silence.
# Its own flag also keeps the file out of the unity build, where flattened formulas would inline all of Boost.
set_source_files_properties(op/precise.cpp PROPERTIES COMPILE_OPTIONS -Wno-array-bounds)
