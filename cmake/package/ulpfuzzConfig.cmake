# find_package(ulpfuzz) gives the headers as ulpfuzz::api, the program as ulpfuzz::ulpfuzz, and two functions.
if(CMAKE_VERSION VERSION_LESS 3.22)
  set(ulpfuzz_FOUND FALSE)
  set(ulpfuzz_NOT_FOUND_MESSAGE "ulpfuzz needs CMake 3.22 or later")
  return()
endif()
cmake_policy(VERSION 3.22)

if(NOT TARGET ulpfuzz::api)
  get_filename_component(_ulpfuzz_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_ulpfuzz_prefix "${_ulpfuzz_prefix}/../../.." ABSOLUTE)
  add_library(ulpfuzz::api INTERFACE IMPORTED)
  set_target_properties(ulpfuzz::api PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_ulpfuzz_prefix}/include"
                                                INTERFACE_COMPILE_FEATURES "cxx_std_17;cuda_std_17")
  add_executable(ulpfuzz::ulpfuzz IMPORTED)
  set_target_properties(ulpfuzz::ulpfuzz PROPERTIES IMPORTED_LOCATION "${_ulpfuzz_prefix}/bin/ulpfuzz")
  unset(_ulpfuzz_prefix)
endif()

# ulpfuzz_add_plugin(NAME SOURCE...) builds NAME.so. Static libraries that it links need position-independent code.
function(ulpfuzz_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE ulpfuzz::api)
  target_link_options(${name} PRIVATE "$<HOST_LINK:LINKER:--no-undefined>")
  set_target_properties(${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
                                           CUDA_VISIBILITY_PRESET hidden)
endfunction()

# ulpfuzz_add_test(NAME PLUGIN [TARGET NAME] [TIME 10s] [ARGS FLAG...]) adds a test that fuzzes the plug-in, and
# fails on a defect. Its findings go to ulpfuzz/NAME in the build folder.
function(ulpfuzz_add_test name plugin)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "TARGET;TIME" "ARGS")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "ulpfuzz_add_test(${name}): did not understand "
                        "'${arg_UNPARSED_ARGUMENTS}${arg_KEYWORDS_MISSING_VALUES}'; give TARGET, TIME or ARGS a value")
  endif()
  set(file "$<TARGET_FILE:${plugin}>")
  if(DEFINED arg_TARGET)
    string(APPEND file "::${arg_TARGET}")
  endif()
  if(NOT DEFINED arg_TIME)
    set(arg_TIME 10s)
  endif()
  add_test(NAME ${name} COMMAND ulpfuzz::ulpfuzz fuzz "${file}" --time ${arg_TIME}
                                --out "${CMAKE_CURRENT_BINARY_DIR}/ulpfuzz/${name}" ${arg_ARGS})
  set_tests_properties(${name} PROPERTIES LABELS ulpfuzz)
endfunction()
