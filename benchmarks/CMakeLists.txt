find_package(benchmark CONFIG REQUIRED)

add_library(kernels_workloads STATIC)
kernels_unity_sources(kernels_workloads workloads sweep.cpp trials.cpp workloads.cpp)
target_link_libraries(kernels_workloads PUBLIC kernels_harness kernels_unoptimized)

# These stay apart, as this folder's .clang-tidy would not reach a unity file in the build.
add_executable(kernels-benchmarks main.cpp miopen_calls.cpp new_shapes.cpp)
target_link_libraries(kernels-benchmarks PRIVATE kernels_workloads kernels_peers benchmark::benchmark)
# The code of libkernels_miopen.so, but not its exports. MIOpen is a peer, and calls some of its own
# functions by name: it would get ours, with its own descriptors.
target_link_libraries(kernels-benchmarks PRIVATE kernels_miopen_caller ${kernels_miopen_objects})
