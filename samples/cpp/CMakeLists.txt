#   cmake -S share/paceline/samples/cpp -B build && cmake --build build
#   build/greedy HuggingFaceTB/SmolLM2-360M-Instruct "The capital of France is"
cmake_minimum_required(VERSION 3.25)
project(paceline_samples LANGUAGES CXX)

# The hint is the installation that holds this folder. For another, set CMAKE_PREFIX_PATH.
find_package(paceline 0.1 REQUIRED HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../..")

foreach(sample greedy multinomial beam_search speculative continuous_batching)
  add_executable(${sample} ${sample}.cpp)
  target_link_libraries(${sample} PRIVATE paceline::paceline)
endforeach()
