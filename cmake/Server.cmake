# Boost is slow to compile, so its one file is kept out of the room's unity build.
set_source_files_properties(src/server/http.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

target_compile_definitions(paceline_server PRIVATE PACELINE_VERSION="${PROJECT_VERSION}")

# The page is embedded as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/server/page.html)
file(READ src/server/page.html PAGE_HTML)
configure_file(src/server/page.cpp.in page.cpp @ONLY)
target_sources(paceline_server PRIVATE "${PROJECT_BINARY_DIR}/page.cpp")
