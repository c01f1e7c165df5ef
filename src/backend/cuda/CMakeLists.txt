# Adds the CUDA back end to paceline_backend. The runtime is linked statically, so a program needs
# only the driver, and still starts where there is none.

# CMake 3.25.1 can name neither the target 90a, which Hopper's own instructions need, nor C++20.
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
find_package(CUDAToolkit 12.3 REQUIRED GLOBAL)

file(GLOB kernels CONFIGURE_DEPENDS "*.cu")
add_library(paceline_cuda_kernels OBJECT ${kernels})
set_target_properties(paceline_cuda_kernels PROPERTIES
  CUDA_STANDARD 20 CUDA_EXTENSIONS OFF UNITY_BUILD OFF)
target_include_directories(paceline_cuda_kernels PRIVATE
  "$<TARGET_PROPERTY:paceline_backend,INCLUDE_DIRECTORIES>")
# Exactness: as on the CPU, the compiler may not fuse a multiply and an add on its own.
set_property(TARGET paceline_cuda_kernels PROPERTY COMPILE_OPTIONS
  -gencode=arch=compute_90a,code=sm_90a --fmad=false --expt-relaxed-constexpr)

file(GLOB sources CONFIGURE_DEPENDS "*.cpp")
target_sources(paceline_backend PRIVATE ${sources} "$<TARGET_OBJECTS:paceline_cuda_kernels>")
target_compile_definitions(paceline_backend PUBLIC PACELINE_CUDA)
target_link_libraries(paceline_backend PRIVATE CUDA::cudart_static)
