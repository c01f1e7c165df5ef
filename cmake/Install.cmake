# What `cmake --install` gives: the command, the samples, the public headers, and one shared library
# that needs none of Paceline's dependencies on its user's include path.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(paceline_library SHARED $<TARGET_OBJECTS:paceline_engine>)
add_library(paceline::paceline ALIAS paceline_library)
target_link_libraries(paceline_library PRIVATE paceline_engine)
target_compile_features(paceline_library PUBLIC cxx_std_20)
target_include_directories(paceline_library PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
set_target_properties(paceline_library PROPERTIES
  OUTPUT_NAME paceline
  EXPORT_NAME paceline
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(APPLE)
  set(exports "${PROJECT_SOURCE_DIR}/cmake/exports-apple.txt")
  target_link_options(paceline_library PRIVATE "LINKER:-exported_symbols_list,${exports}")
else()
  set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
  target_link_options(paceline_library PRIVATE "LINKER:--version-script=${exports}")
endif()
set_target_properties(paceline_library PROPERTIES LINK_DEPENDS "${exports}")

install(TARGETS paceline_command)
install(TARGETS paceline_library EXPORT paceline)
install(DIRECTORY include/paceline TYPE INCLUDE)
install(DIRECTORY samples DESTINATION "${CMAKE_INSTALL_DATADIR}/paceline" PATTERN __pycache__ EXCLUDE)
install(FILES examples/haproxy.cfg examples/paceline.service examples/paceline.toml
  DESTINATION "${CMAKE_INSTALL_DATADIR}/paceline")
install(FILES LICENSE TYPE DOC)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/paceline")
install(EXPORT paceline NAMESPACE paceline:: FILE paceline-config.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(paceline-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/paceline-config-version.cmake" DESTINATION "${package_folder}")
