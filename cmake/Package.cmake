# What find_package(ulpfuzz) reads, and the examples.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/package/ulpfuzzConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES cmake/package/ulpfuzzConfig.cmake ${PROJECT_BINARY_DIR}/package/ulpfuzzConfigVersion.cmake
        DESTINATION lib/cmake/ulpfuzz)
install(DIRECTORY examples DESTINATION share/ulpfuzz PATTERN __pycache__ EXCLUDE)

# The program finds these in the same places whether or not it is installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/share/ulpfuzz)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/kernels/api/ulpfuzz ${PROJECT_BINARY_DIR}/include/ulpfuzz SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR}/share/ulpfuzz/examples SYMBOLIC)
