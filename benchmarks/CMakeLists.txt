find_package(benchmark CONFIG REQUIRED)

add_library(kernels_workloads STATIC)
kernels_unity_sources(kernels_workloads workloads sweep.cpp workloads.cpp)
target_link_libraries(kernels_workloads PUBLIC kernels_harness kernels_unoptimized)

# These stay apart, as this folder's .clang-tidy would not reach a unity file in the build.
add_executable(kernels-benchmarks main.cpp miopen_calls.cpp new_shapes.cpp)
target_link_libraries(kernels-benchmarks PRIVATE kernels_workloads kernels_peers benchmark::benchmark)
