# Each NAME.cpp here is the program bench/NAME in the build folder, and the target bench_NAME. They
# are left out of the default build; the target `microbenchmarks` builds them all.
find_package(benchmark REQUIRED)

add_custom_target(microbenchmarks)
file(GLOB sources CONFIGURE_DEPENDS "*.cpp")
foreach(source IN LISTS sources)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(bench_${name} EXCLUDE_FROM_ALL "${source}")
  target_link_libraries(bench_${name} PRIVATE paceline_bench paceline_engine benchmark::benchmark_main)
  set_target_properties(bench_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")
  add_dependencies(microbenchmarks bench_${name})
endforeach()
