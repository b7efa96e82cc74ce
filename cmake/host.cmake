find_package(Boost CONFIG REQUIRED COMPONENTS context)

# This platform is for tests, which would wait longer for -O2 than they gain by it.
if(NOT KERNELS_SANITIZE)
  target_compile_options(kernels_options INTERFACE $<$<CONFIG:Release>:-O1>)
endif()

# A library of its own, as a program and libkernels.so must see the same streams and graphs.
add_library(kernels_hip SHARED
  kernels/platform/host/executor.cpp
  kernels/platform/host/hip_runtime.cpp
  kernels/platform/host/launch_log.cpp)
target_include_directories(kernels_hip PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/kernels/platform/host/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/kernels/host>)
target_include_directories(kernels_hip PRIVATE include)
target_link_libraries(kernels_hip PRIVATE kernels_options Boost::context ${CMAKE_DL_LIBS})
# C programs link it, so its soname never changes.
set_target_properties(kernels_hip PROPERTIES OUTPUT_NAME kernels_host SOVERSION 1)
