file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ulpfuzz_add_command(ulpfuzz_cli ulpfuzz ${sources})
target_link_libraries(ulpfuzz_cli PRIVATE ulpfuzz_fuzz CLI11::CLI11)
