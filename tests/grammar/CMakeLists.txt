paceline_test(grammar paceline_grammar)

# The Python tests compare this room with jsonschema and re through this program.
add_executable(grammar_driver driver.cpp)
target_include_directories(grammar_driver PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(grammar_driver PRIVATE paceline_grammar nlohmann_json::nlohmann_json)
set_target_properties(grammar_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
