find_package(GTest REQUIRED)

add_custom_target(test_programs)
add_custom_target(threaded_test_programs)

# The suites that start threads, which ThreadSanitizer runs.
set(threaded_suites backend engine server text)

# paceline_test(NAME libraries...) builds tests/NAME/*_test.cpp as the program NAME_test.
function(paceline_test name)
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/${name}/*_test.cpp")
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  add_dependencies(test_programs ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  if(name IN_LIST threaded_suites)
    add_dependencies(threaded_test_programs ${name}_test)
    set_tests_properties(${name} PROPERTIES LABELS threaded)
  endif()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS "*/CMakeLists.txt")
foreach(suite IN LISTS suites)
  get_filename_component(folder "${suite}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()

# Known to this build so that they are linted. The Python tests build them against an installation.
file(GLOB samples CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/samples/cpp/*.cpp")
add_library(samples OBJECT EXCLUDE_FROM_ALL ${samples})
set_target_properties(samples PROPERTIES UNITY_BUILD OFF)
target_link_libraries(samples PRIVATE paceline::paceline)
