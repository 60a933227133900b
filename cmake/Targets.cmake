# The build tree and the install tree both keep everything but the commands in lib/ulpfuzz.
set(ULPFUZZ_PRIVATE_DIR lib/ulpfuzz)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Contracting a*b+c into one rounding would change what the reference and the CPU targets compute.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-semantic-interposition>"
                    "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wconversion>"
                    "$<$<COMPILE_LANGUAGE:C,CXX>:-Wno-sign-conversion;-Wno-missing-field-initializers>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)  # false alarms inside std::string
endif()
set(CMAKE_COMPILE_WARNING_AS_ERROR ${ULPFUZZ_WERROR})
if(ULPFUZZ_SANITIZE)
  # Checks as calls, and none of vtables, halve the time to compile.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,null -fno-sanitize-recover=all)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(APPEND sanitizers --param=asan-instrumentation-with-call-threshold=0)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizers};-D_GLIBCXX_ASSERTIONS>")
  # A library keeps its own copy of each template, and does not take the slower one of a test.
  add_link_options(${sanitizers} LINKER:-Bsymbolic-functions)
endif()

# Most of the time to compile a file goes to the templates of the standard library, JSON, fmt and GoogleTest, so
# a unity build compiles a target's files as one.
function(ulpfuzz_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ULPFUZZ_UNITY} UNITY_BUILD_BATCH_SIZE 0
                        UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  # g++ takes an included file for a header, whose classes should hold nothing from an unnamed namespace.
  # It also spends a tenth of its time collecting garbage, unless it may keep 1 GiB of that.
  target_compile_options(${target} PRIVATE
                         "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage;--param=ggc-min-heapsize=1048576>")
endfunction()

# For code that takes far longer to optimise than to run: mostly JSON and GoogleTest.
set(ULPFUZZ_QUICK_TO_COMPILE $<IF:$<BOOL:${ULPFUZZ_SANITIZE}>,-O0,-Og>)
function(ulpfuzz_compile_quickly target)
  target_compile_options(${target} PRIVATE ${ULPFUZZ_QUICK_TO_COMPILE})
endfunction()

# All that is needed to run ulpfuzz, which leaves out the tests.
add_custom_target(programs)

function(ulpfuzz_install_private target folder)
  if(NOT target MATCHES _tests$)
    add_dependencies(programs ${target})
  endif()
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
    INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${target} DESTINATION ${folder})
endfunction()

# One layer, from every source in this folder and in the subfolders named.
# Linking with no undefined symbols is what keeps the dependencies one-way.
function(ulpfuzz_add_library name)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${patterns})
  add_library(ulpfuzz_${name} SHARED ${sources})
  target_link_options(ulpfuzz_${name} PRIVATE LINKER:--no-undefined)
  ulpfuzz_unite(ulpfuzz_${name})
  ulpfuzz_install_private(ulpfuzz_${name} ${ULPFUZZ_PRIVATE_DIR})
endfunction()

function(ulpfuzz_add_command target name)
  add_executable(${target} ${ARGN})
  ulpfuzz_unite(${target})
  add_dependencies(programs ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                        INSTALL_RPATH "$ORIGIN/../${ULPFUZZ_PRIVATE_DIR}")
  install(TARGETS ${target} DESTINATION bin)
endfunction()

# A family of targets, from every source that matches the patterns. Its file is named after the family.
function(ulpfuzz_add_module family)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  set(target module_${family})
  add_library(${target} MODULE ${sources})
  target_link_libraries(${target} PRIVATE ulpfuzz_api ${arg_LINK})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/embedded)
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${family}
                        CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  ulpfuzz_install_private(${target} ${ULPFUZZ_PRIVATE_DIR}/targets)
endfunction()

# Appends a header to the list `parts`, after those of the list `embedded` that it includes.
function(ulpfuzz_append_with_includes header)
  file(STRINGS ${header} includes REGEX "^#include \"")
  list(TRANSFORM includes REPLACE "#include \"([^\"]*)\".*" "${PROJECT_SOURCE_DIR}/\\1")
  foreach(included IN LISTS includes)
    if(included IN_LIST embedded AND NOT included IN_LIST parts)
      ulpfuzz_append_with_includes(${included})
    endif()
  endforeach()
  set(parts ${parts} ${header} PARENT_SCOPE)
endfunction()

# Makes each header's text available as `#include "path/name.hpp.text"`, a string literal.
# A target compiles the header and prints the same text into repros, so the two cannot differ.
# Includes in quotes are dropped, and the text begins with that of the given headers that it needs.
# `#pragma once` becomes an include guard, because a repro that calls two targets may get a header twice.
function(ulpfuzz_embed_text)
  set(embedded ${ARGN})
  foreach(header IN LISTS embedded)
    set(parts "")
    set(whole "")
    ulpfuzz_append_with_includes(${header})
    foreach(part IN LISTS parts)
      file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${part})
      file(READ ${part} text)
      string(MAKE_C_IDENTIFIER ulpfuzz/${name} guard)
      string(TOUPPER ${guard} guard)
      string(REGEX REPLACE "#include \"[^\"]*\"\n+" "" text "${text}")
      string(REGEX REPLACE "#pragma once\n(.*)" "#ifndef ${guard}\n#define ${guard}\n\\1#endif\n\n" text "${text}")
      string(APPEND whole "${text}")
    endforeach()
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${header})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/${name}.text CONTENT "R\"embedded(@whole@)embedded\"\n" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  endforeach()
endfunction()
