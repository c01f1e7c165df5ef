# The programs outside the wall are built against include/paceline, and nothing else of the engine.
set(outside chat openai batch server cli command)
if(PACELINE_PYTHON)
  list(APPEND outside python)
endif()

foreach(name IN LISTS outside)
  add_test(NAME wall_${name} COMMAND "${CMAKE_COMMAND}"
    -D "COMPILER=${CMAKE_CXX_COMPILER}"
    -D "INCLUDES=$<TARGET_PROPERTY:paceline_${name},INCLUDE_DIRECTORIES>"
    -D "SOURCES=${PROJECT_SOURCE_DIR}/src"
    -D "PROBE=${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/probe.cmake")
endforeach()
