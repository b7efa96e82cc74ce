find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)

# Checking and timing, for the driver, the benchmarks and the tests alike.
add_library(kernels_harness STATIC ${PROJECT_SOURCE_DIR}/kernels/platform/runtime.cpp)
kernels_unity_sources(kernels_harness harness
  harness/check.cpp
  harness/check_batchnorm.cpp
  harness/check_quantization.cpp
  harness/device.cpp
  harness/graph.cpp
  harness/comparator.cpp
  harness/problem.cpp
  harness/random.cpp
  harness/memory_limits.cpp
  harness/tensor.cpp
  harness/timing.cpp)
kernels_device_sources(kernels_harness harness/copy.hip)
target_compile_definitions(kernels_harness PUBLIC KERNELS_PLATFORM_NAME="${KERNELS_PLATFORM}"
  KERNELS_EMULATED=$<OR:$<STREQUAL:${KERNELS_PLATFORM},host>,$<BOOL:${KERNELS_EMULATED}>>)
target_link_libraries(kernels_harness PUBLIC
  kernels kernels_options kernels::hip fmt::fmt Threads::Threads)

# Calls through MIOpen's API. Each program brings a library that answers them.
add_library(kernels_miopen_caller STATIC harness/miopen.cpp)
target_include_directories(kernels_miopen_caller PUBLIC ${miopen_include})
target_link_libraries(kernels_miopen_caller PUBLIC kernels_harness)

# The driver and the tests spend their time in the harness, so they are built for a quick build.
add_library(kernels_unoptimized INTERFACE)
target_compile_options(kernels_unoptimized INTERFACE -O0)

add_library(kernels_driver STATIC)
# These two share CLI11, which is slow to compile.
kernels_unity_sources(kernels_driver flags driver/miopen.cpp driver/options.cpp)
kernels_unity_sources(kernels_driver driver
  driver/batchnorm.cpp
  driver/conversion.cpp
  driver/input_file.cpp
  driver/log_file.cpp
  driver/quantize.cpp
  driver/reduce.cpp
  driver/replay.cpp
  driver/run.cpp
  driver/safetensors.cpp
  driver/selection.cpp
  driver/spelling.cpp
  driver/staged_file.cpp
  driver/staged_folder.cpp
  driver/stop_signals.cpp
  driver/summary.cpp)
kernels_unity_sources(kernels_driver folder
  driver/folder/config.cpp
  driver/folder/folder_conversion.cpp
  driver/folder/dequantize.cpp
  driver/folder/folder_writer.cpp
  driver/folder/layers.cpp
  driver/folder/model_folder.cpp
  driver/folder/progress.cpp
  driver/folder/quantize.cpp
  driver/folder/scheme.cpp
  driver/folder/side_files.cpp
  driver/folder/stored_blocks.cpp
  driver/folder/worker.cpp)
target_link_libraries(kernels_driver PUBLIC kernels_harness nlohmann_json::nlohmann_json kernels_unoptimized
  PRIVATE CLI11::CLI11)

add_executable(kernels-driver driver/main.cpp)
target_link_libraries(kernels-driver PRIVATE kernels_driver)

# Peers register themselves, which an archive would drop, so they are linked whole.
add_library(kernels_peers INTERFACE)
if(KERNELS_PLATFORM STREQUAL host OR KERNELS_EMULATED)
  return()
endif()
add_library(kernels_found_peers STATIC peers/row_sums.cpp)
target_link_libraries(kernels_found_peers PRIVATE kernels_harness)
target_link_libraries(kernels_peers INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,kernels_found_peers>)
if(KERNELS_PLATFORM STREQUAL amd)
  if(EXISTS ${KERNELS_HIP_INCLUDE}/rocprim/rocprim.hpp)
    kernels_device_sources(kernels_found_peers peers/rocprim.hip)
  endif()
  find_path(KERNELS_MIOPEN_INCLUDE miopen/miopen.h HINTS ${KERNELS_HIP_INCLUDE})
  if(KERNELS_MIOPEN_INCLUDE)
    cmake_path(GET KERNELS_HIP_LIBRARY PARENT_PATH rocm_libraries)
    target_sources(kernels_found_peers PRIVATE peers/miopen_batchnorm.cpp peers/miopen_reduction.cpp)
    target_include_directories(kernels_found_peers SYSTEM PRIVATE ${KERNELS_MIOPEN_INCLUDE})
    target_compile_definitions(kernels_found_peers PRIVATE
      KERNELS_MIOPEN_LIBRARY="${rocm_libraries}/libMIOpen.so")
    target_link_libraries(kernels_found_peers PRIVATE ${CMAKE_DL_LIBS})
  endif()
elseif(KERNELS_PLATFORM STREQUAL nvidia)
  kernels_device_sources(kernels_found_peers peers/cub.hip)
  find_path(KERNELS_CUDNN_INCLUDE cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} $ENV{CUDA_PATH}/include)
  find_library(KERNELS_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR} $ENV{CUDA_PATH}/lib)
  if(KERNELS_CUDNN_INCLUDE AND KERNELS_CUDNN_LIBRARY)
    target_sources(kernels_found_peers PRIVATE peers/cudnn_batchnorm.cpp peers/cudnn_reduction.cpp)
    target_include_directories(kernels_found_peers SYSTEM PRIVATE ${KERNELS_CUDNN_INCLUDE})
    target_link_libraries(kernels_found_peers PRIVATE ${KERNELS_CUDNN_LIBRARY})
  endif()
endif()
