paceline_test(text paceline_text)

# The Python tests compare this room with tokenizers and transformers through this program.
add_executable(text_driver driver.cpp)
target_link_libraries(text_driver PRIVATE paceline_text nlohmann_json::nlohmann_json)
set_target_properties(text_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
