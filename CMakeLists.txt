cmake_minimum_required(VERSION 3.25)

set(version_header ${CMAKE_CURRENT_SOURCE_DIR}/include/kernels/version.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
file(STRINGS ${version_header} version REGEX "^#define KERNELS_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(kernels VERSION ${version} LANGUAGES CXX
  DESCRIPTION "Fused batchnorm, tensor reduction and block-scale quantization for GPUs")

option(KERNELS_BUILD_TOOLS "Build the driver, the benchmarks and the tests" ${PROJECT_IS_TOP_LEVEL})
option(KERNELS_WERROR "Treat warnings as errors" OFF)
option(KERNELS_EMULATED "Give the tools and tests the small sizes that suit an emulated GPU" OFF)
option(KERNELS_SANITIZE "Build the host platform with ASan and UBSan" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(GNUInstallDirs)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Threads REQUIRED)
include(cmake/options.cmake)
include(cmake/platform.cmake)

# The document's two files see the bodies of make_plan and validate, and so stay apart from callers.
add_library(kernels SHARED
  kernels/platform/runtime.cpp
  src/document/plan.cpp
  src/document/validate.cpp)
kernels_unity_sources(kernels core
  src/core/aliasing.cpp
  src/core/axes.cpp
  src/core/device.cpp
  src/core/knobs.cpp
  src/core/sequence.cpp
  src/core/split.cpp
  src/core/tensor.cpp
  src/core/tensors.cpp
  src/core/text.cpp)
kernels_unity_sources(kernels batchnorm
  src/batchnorm/access.cpp
  src/batchnorm/arrangement.cpp
  src/batchnorm/activation.cpp
  src/batchnorm/describe.cpp
  src/batchnorm/plan.cpp
  src/batchnorm/schedule.cpp
  src/batchnorm/small.cpp
  src/batchnorm/tiling.cpp
  src/batchnorm/transpose.cpp
  src/batchnorm/launch_config.cpp
  src/batchnorm/validate.cpp
  src/batchnorm/variant.cpp)
kernels_unity_sources(kernels quantize
  src/quantize/blocks.cpp
  src/quantize/geometry.cpp
  src/quantize/long_rows.cpp
  src/quantize/passes.cpp
  src/quantize/plan.cpp
  src/quantize/schedule.cpp
  src/quantize/validate.cpp
  src/quantize/validate_producer.cpp)
kernels_unity_sources(kernels reduce
  src/reduce/boxes.cpp
  src/reduce/choice.cpp
  src/reduce/plan.cpp
  src/reduce/periodic.cpp
  src/reduce/rows_and_columns.cpp
  src/reduce/schedule.cpp
  src/reduce/single_pass.cpp
  src/reduce/splits.cpp
  src/reduce/tiles.cpp
  src/reduce/validate.cpp
  src/reduce/variant.cpp)
kernels_unity_sources(kernels reference
  src/reference/batchnorm.cpp
  src/reference/document.cpp
  src/reference/producers.cpp
  src/reference/quantization.cpp
  src/reference/reduction.cpp)
kernels_unity_sources(kernels document
  src/document/binding.cpp
  src/document/known_tensors.cpp
  src/document/operation.cpp
  src/document/step.cpp
  src/document/log.cpp)
kernels_unity_sources(kernels json
  src/document/hipdnn_fusion.cpp
  src/document/hipdnn_nodes.cpp
  src/document/migrate.cpp
  src/document/node.cpp
  src/document/read.cpp
  src/document/write.cpp)
kernels_device_sources(kernels
  kernels/batchnorm/clear.hip
  kernels/batchnorm/generic.hip
  kernels/batchnorm/generic_strided.hip
  kernels/batchnorm/merge.hip
  kernels/batchnorm/relu_aligned.hip
  kernels/batchnorm/relu_strided.hip
  kernels/batchnorm/relu_unaligned.hip
  kernels/batchnorm/small.hip
  kernels/batchnorm/swish_aligned.hip
  kernels/batchnorm/sync_merge.hip
  kernels/batchnorm/transpose.hip
  kernels/quantize/fill.hip
  kernels/quantize/fp8_mse_scales.hip
  kernels/quantize/general.hip
  kernels/quantize/long_rows.hip
  kernels/quantize/nvfp4_mse_scales.hip
  kernels/quantize/rows.hip
  kernels/quantize/tensor_scale.hip
  kernels/quantize/tiles.hip
  kernels/reduce/columns.hip
  kernels/reduce/periodic.hip
  kernels/reduce/rows.hip
  kernels/reduce/second_pass.hip
  kernels/reduce/single_pass.hip
  kernels/reduce/small.hip
  kernels/reduce/tiles.hip)
add_library(kernels::kernels ALIAS kernels)
target_include_directories(kernels PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(kernels INTERFACE cxx_std_17)
target_link_libraries(kernels PRIVATE
  kernels_options kernels::hip nlohmann_json::nlohmann_json Threads::Threads)
target_link_options(kernels PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
# A new field in a descriptor, or a new rule for old ones, raises the minor version.
set_target_properties(kernels PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

include(cmake/c-libraries.cmake)

if(KERNELS_BUILD_TOOLS)
  enable_testing()
  add_subdirectory(tools)
  add_subdirectory(benchmarks)
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
