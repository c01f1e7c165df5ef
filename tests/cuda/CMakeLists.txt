if(PACELINE_CUDA)
  paceline_test(cuda paceline_engine CUDA::cudart_static)
  add_subdirectory("${PROJECT_SOURCE_DIR}/bench/cuda" "${PROJECT_BINARY_DIR}/bench/cuda-objects")
endif()
