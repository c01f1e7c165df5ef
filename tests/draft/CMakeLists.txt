paceline_test(draft paceline_draft)

# The Python tests compare heads with their PyTorch models through this program.
add_executable(head_driver driver.cpp)
target_link_libraries(head_driver PRIVATE paceline_engine)
set_target_properties(head_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
