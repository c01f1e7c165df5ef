# Tries, with one target's include path, to include a header of each room behind the wall.
cmake_minimum_required(VERSION 3.25)

list(TRANSFORM INCLUDES PREPEND -I)

function(try_include header)
  file(WRITE "${PROBE}" "#include \"${header}\"\n")
  execute_process(COMMAND "${COMPILER}" -std=c++20 -E ${INCLUDES} "${PROBE}"
    RESULT_VARIABLE status ERROR_VARIABLE errors OUTPUT_QUIET)
  return(PROPAGATE status errors)
endfunction()

try_include(paceline/engine.h)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "paceline/engine.h must be in reach, but:\n${errors}")
endif()

# A new room is behind the wall unless it is named here.
file(GLOB rooms RELATIVE "${SOURCES}" "${SOURCES}/*")
list(REMOVE_ITEM rooms support options chat openai batch server cli bench downloads)
if(NOT "engine" IN_LIST rooms)
  message(FATAL_ERROR "${SOURCES} must hold the engine's rooms, but holds: ${rooms}")
endif()

foreach(room IN LISTS rooms)
  file(GLOB_RECURSE headers RELATIVE "${SOURCES}" "${SOURCES}/${room}/*.h")
  list(GET headers 0 header)
  try_include(${header})
  # An error from deeper down would mean that the header itself was found.
  if(NOT errors MATCHES "^[^\n]*\\.cpp:1:[0-9]+: fatal error")
    message(SEND_ERROR "${header} must be out of reach, but was found")
  endif()
endforeach()
