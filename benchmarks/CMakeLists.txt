find_package(benchmark CONFIG REQUIRED)

add_library(kernels_workloads STATIC)
kernels_unity_sources(kernels_workloads workloads sweep.cpp workloads.cpp)
target_link_libraries(kernels_workloads PUBLIC kernels_harness kernels_unoptimized)

add_executable(kernels-benchmarks)
kernels_unity_sources(kernels-benchmarks benchmarks main.cpp miopen_calls.cpp new_shapes.cpp)
target_link_libraries(kernels-benchmarks PRIVATE kernels_workloads kernels_peers benchmark::benchmark)
