# paceline_room(NAME USES rooms-or-libraries... CALLS rooms... PRIVATE libraries...)
#
# Builds every source under src/NAME as the library paceline_NAME. Its include path holds a link to
# its own folder and those of the rooms it uses, so an include against the arrows does not compile.
# A room that it CALLS is only linked: all that can be seen of it is include/paceline.
function(paceline_room name)
  cmake_parse_arguments(ROOM "" "" "USES;CALLS;PRIVATE" ${ARGN})
  set(target paceline_${name})
  set(folder "${PROJECT_SOURCE_DIR}/src/${name}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/src/(cli/main\\.cpp|backend/cuda/.*)$")
  add_library(${target} STATIC ${sources})

  # Each instruction set is compiled for its own target, which must not leak into other files.
  set(kernels ${sources})
  list(FILTER kernels INCLUDE REGEX "/src/backend/cpu/[^/]+/")
  set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

  set(door "${PROJECT_BINARY_DIR}/rooms/${name}")
  file(MAKE_DIRECTORY "${door}")
  file(CREATE_LINK "${folder}" "${door}/${name}" SYMBOLIC)
  target_include_directories(${target} PUBLIC "${door}" "${PROJECT_SOURCE_DIR}/include")

  foreach(used IN LISTS ROOM_USES)
    if(TARGET paceline_${used})
      set(used paceline_${used})
    endif()
    target_link_libraries(${target} PUBLIC ${used})
  endforeach()
  foreach(called IN LISTS ROOM_CALLS)
    target_link_libraries(${target} INTERFACE "$<LINK_ONLY:paceline_${called}>")
  endforeach()
  target_link_libraries(${target} PRIVATE ${ROOM_PRIVATE})
endfunction()
