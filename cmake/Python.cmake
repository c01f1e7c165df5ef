# The extension paceline._native. It lies beside the command, where python/paceline finds both.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Paceline's Python package needs Python 3.10 or newer, with its headers:\n"
                      "  sudo apt-get install python3-dev")
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "Paceline's Python package needs nanobind:\n"
                      "  ${Python_EXECUTABLE} -m pip install nanobind")
endif()

file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/native/*.cpp")
block(SCOPE_FOR VARIABLES)
  set(CMAKE_EXPORT_COMPILE_COMMANDS OFF) # nanobind's own sources are not ours to lint.
  nanobind_add_module(paceline_python NB_SUPPRESS_WARNINGS ${sources})
endblock()
set_target_properties(paceline_python PROPERTIES OUTPUT_NAME _native EXPORT_COMPILE_COMMANDS ON)
target_link_libraries(paceline_python PRIVATE paceline_batch)
if(NOT APPLE)
  target_link_options(paceline_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(SKBUILD)
  install(TARGETS paceline_python DESTINATION paceline COMPONENT python)
  install(TARGETS paceline_command DESTINATION paceline/_binaries COMPONENT python)
endif()
