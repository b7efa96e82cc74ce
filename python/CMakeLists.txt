# The wheel's compiled part: the operators, with their own copy of the library beside them.
cmake_minimum_required(VERSION 3.25)
project(libkernels LANGUAGES CXX)

include(find-torch.cmake)

set(KERNELS_PLATFORM "$ENV{KERNELS_PLATFORM}" CACHE STRING "amd, nvidia or host. If empty, PyTorch's own")
if(NOT KERNELS_PLATFORM AND NOT torch_platform STREQUAL none)
  set_property(CACHE KERNELS_PLATFORM PROPERTY VALUE ${torch_platform})
endif()
if(NOT KERNELS_PLATFORM MATCHES "^(host|${torch_platform})$")
  message(FATAL_ERROR "KERNELS_PLATFORM is '${KERNELS_PLATFORM}', but the GPU platform of PyTorch "
    "${torch_version} is ${torch_platform}. Install a PyTorch for your GPU, or set "
    "KERNELS_PLATFORM=host to test with CPU tensors.")
endif()
add_subdirectory(.. library EXCLUDE_FROM_ALL)

add_library(kernels_torch MODULE)
kernels_unity_sources(kernels_torch operators
  csrc/autograd.cpp
  csrc/batchnorm.cpp
  csrc/block_scaling.cpp
  csrc/composite_backward.cpp
  csrc/launch.cpp
  csrc/quantize.cpp
  csrc/reduce.cpp
  csrc/reduce_autograd.cpp)
target_compile_features(kernels_torch PRIVATE cxx_std_20)
target_compile_definitions(kernels_torch PRIVATE KERNELS_PLATFORM_NAME="${KERNELS_PLATFORM}")
target_link_libraries(kernels_torch PRIVATE kernels::kernels kernels_options torch::cpu)
# PyTorch has loaded its own libraries by the time that this one is loaded.
set_target_properties(kernels_torch PROPERTIES
  INSTALL_RPATH $ORIGIN CXX_VISIBILITY_PRESET hidden CXX_SCAN_FOR_MODULES OFF)

set(libraries kernels)
if(KERNELS_PLATFORM STREQUAL host)
  list(APPEND libraries kernels_hip)
endif()
# A wheel has no links, so each versioned name would be a whole copy.
set_property(TARGET ${libraries} PROPERTY VERSION)
set_property(TARGET ${libraries} PROPERTY SOVERSION)
install(TARGETS kernels_torch ${libraries} LIBRARY DESTINATION libkernels COMPONENT python)

file(CONFIGURE OUTPUT build.json CONTENT [[{"platform": "@KERNELS_PLATFORM@", "torch": "@torch_version@"}]])
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/build.json DESTINATION libkernels COMPONENT python)
