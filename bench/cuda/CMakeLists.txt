# bench/cuda in the build folder. It needs the driver and cuBLAS, which it measures itself against.
add_executable(bench_cuda main.cpp ceilings.cpp profile.cpp)
target_link_libraries(bench_cuda PRIVATE paceline_engine CUDA::cudart_static CUDA::cublas)
set_target_properties(bench_cuda PROPERTIES
  OUTPUT_NAME cuda RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")
