# Makes the builds that only check the code quick from cold. It changes nothing that is shipped: in
# a release build, only the test programs get precompiled headers, so a missing include still shows.

option(PACELINE_PRECOMPILE_ALL "Precompile common headers for every target, not only tests" OFF)

# Sets `result` to the targets that compile C++ in `folder` and below.
function(paceline_compiled_targets folder result)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  set(found "")
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    # The Python extension has flags of its own, and the shared library no sources.
    if(type MATCHES "EXECUTABLE|STATIC|OBJECT" AND NOT target MATCHES "nanobind|cuda_kernels")
      list(APPEND found ${target})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    paceline_compiled_targets("${child}" below)
    list(APPEND found ${below})
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Compiles the headers once, as the target `name`, for all the USERS.
function(paceline_share_headers name)
  cmake_parse_arguments(SHARED "" "" "HEADERS;LIBRARIES;OPTIONS;USERS" ${ARGN})
  file(CONFIGURE OUTPUT "${name}.cpp" CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${PROJECT_BINARY_DIR}/${name}.cpp")
  target_link_libraries(${name} PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${SHARED_LIBRARIES})
  target_precompile_headers(${name} PRIVATE "${PROJECT_SOURCE_DIR}/cmake/common_headers.h" ${SHARED_HEADERS})
  foreach(target IN LISTS name SHARED_USERS)
    # The flags must match, and a program would otherwise have -fPIE.
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-fPIC;${SHARED_OPTIONS}>")
  endforeach()
  foreach(target IN LISTS SHARED_USERS)
    target_precompile_headers(${target} REUSE_FROM ${name})
  endforeach()
endfunction()

function(paceline_precompile_headers)
  paceline_compiled_targets("${PROJECT_SOURCE_DIR}" others)
  set(tests ${others})
  list(FILTER tests INCLUDE REGEX "_(test|driver)$")
  list(REMOVE_ITEM others ${tests})
  if(tests)
    find_package(GTest REQUIRED)
    # Optimising test code takes far longer than running it.
    paceline_share_headers(test_headers
      HEADERS <gmock/gmock.h> LIBRARIES GTest::gmock OPTIONS -O0 USERS ${tests})
    # Drivers do not use it, but need its definitions to share the header.
    foreach(target IN LISTS tests)
      target_link_libraries(${target} PRIVATE GTest::gmock)
    endforeach()
  endif()
  if(PACELINE_PRECOMPILE_ALL)
    paceline_share_headers(common_headers USERS ${others})
  endif()
endfunction()

# Sanitized code is not optimised, but for the kernels that will run: those would take too long.
function(paceline_optimise_running_kernels)
  include(CheckCXXSourceRuns)
  check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx512bw\"); }" PACELINE_HAS_AVX512)
  file(GLOB kernels "${PROJECT_SOURCE_DIR}/src/backend/cpu/*/*.cpp")
  if(NOT PACELINE_HAS_AVX512)
    list(FILTER kernels EXCLUDE REGEX "/cpu/(avx512|amx)/")
  endif()
  if(PACELINE_SANITIZE STREQUAL thread)
    list(FILTER kernels EXCLUDE REGEX "/cpu/reference/")
  endif()
  # GCC defines this itself. It keeps the kernels' loops from being unrolled.
  set(sanitized "$<$<CXX_COMPILER_ID:Clang>:__SANITIZE_ADDRESS__>")
  set_source_files_properties(${kernels} PROPERTIES
    COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS "${sanitized}" SKIP_PRECOMPILE_HEADERS ON)
endfunction()

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Without this, Clang rejects a precompiled header that ccache has restored.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:SHELL:-Xclang -fno-pch-timestamp>")
  if(PACELINE_SANITIZE STREQUAL thread)
    # Its operator new takes the place of the one that the tests make fail.
    add_link_options(LINKER:--allow-multiple-definition)
  endif()
  if(PACELINE_SANITIZE AND NOT PACELINE_SANITIZE MATCHES "fuzzer")
    add_compile_options("-fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/cmake/sanitizer_ignorelist.txt")
  endif()
endif()
if(PACELINE_SANITIZE)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  paceline_optimise_running_kernels()
endif()
cmake_language(DEFER CALL paceline_precompile_headers)
