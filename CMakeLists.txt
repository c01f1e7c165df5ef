cmake_minimum_required(VERSION 3.25)
project(paceline VERSION 0.1.0 LANGUAGES CXX)

option(PACELINE_TESTS "Build the tests and microbenchmarks" OFF)
option(PACELINE_PYTHON "Build the Python extension (needs nanobind)" OFF)
option(PACELINE_CUDA "Build the CUDA back end (needs nvcc)" OFF)
set(PACELINE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Rooms.cmake)

# One target a folder. A room may include only the rooms that it names here.
paceline_room(support USES fmt::fmt PRIVATE nlohmann_json::nlohmann_json PkgConfig::utf8proc)
paceline_room(options USES support)
paceline_room(base USES support Threads::Threads PRIVATE PkgConfig::hwloc)
paceline_room(cache USES base)
paceline_room(scheduler USES cache)
paceline_room(formats USES base PRIVATE nlohmann_json::nlohmann_json)
paceline_room(backend USES base)
paceline_room(model USES formats backend options)
paceline_room(families USES model PRIVATE nlohmann_json::nlohmann_json)
paceline_room(heads USES families PRIVATE nlohmann_json::nlohmann_json)
paceline_room(text USES formats PRIVATE nlohmann_json::nlohmann_json PkgConfig::pcre2)
paceline_room(grammar USES text PRIVATE nlohmann_json::nlohmann_json)
paceline_room(decode USES grammar backend options)
paceline_room(draft USES heads cache)
paceline_room(hub USES heads PRIVATE CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json)
paceline_room(lora USES model text PRIVATE nlohmann_json::nlohmann_json)
paceline_room(disk USES base PRIVATE OpenSSL::Crypto)
paceline_room(engine USES scheduler decode draft hub lora disk)
target_compile_definitions(paceline_engine PRIVATE PACELINE_VERSION="${PROJECT_VERSION}")
paceline_room(downloads USES support PRIVATE paceline_hub)
paceline_room(bench USES support PRIVATE paceline_engine)

# The wall. These rooms call the engine through include/paceline, and see none of its insides.
paceline_room(chat USES support nlohmann_json::nlohmann_json CALLS engine)
paceline_room(openai USES chat options)
paceline_room(batch USES openai)
paceline_room(server USES openai PRIVATE Boost::headers)
paceline_room(cli USES batch server bench downloads PRIVATE CLI11::CLI11 PkgConfig::libedit PkgConfig::toml)
# CLI11 is slow to compile, so its one file is kept out of the room's unity build.
set_source_files_properties(src/cli/run.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(paceline_cli PRIVATE PACELINE_VERSION="${PROJECT_VERSION}")

include(cmake/Server.cmake)

if(PACELINE_CUDA)
  add_subdirectory(src/backend/cuda)
endif()

add_executable(paceline_command src/cli/main.cpp)
set_target_properties(paceline_command PROPERTIES OUTPUT_NAME paceline)
target_link_libraries(paceline_command PRIVATE paceline_cli)

include(cmake/Install.cmake)
include(cmake/Packages.cmake)

if(PACELINE_PYTHON)
  include(cmake/Python.cmake)
endif()

if(PACELINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench/micro)
endif()
