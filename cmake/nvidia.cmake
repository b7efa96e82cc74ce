if(NOT KERNELS_NVCC)
  message(FATAL_ERROR "The nvidia platform needs nvcc. Install CUDA, or set CUDA_PATH to it.")
endif()
set(CUDAToolkit_NVCC_EXECUTABLE ${KERNELS_NVCC} CACHE FILEPATH "nvcc")
find_package(CUDAToolkit 12.3 REQUIRED)

set(hip_mapping ${PROJECT_SOURCE_DIR}/kernels/platform/nvidia/include)
add_library(kernels_hip INTERFACE)
target_include_directories(kernels_hip INTERFACE
  $<BUILD_INTERFACE:${hip_mapping}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/kernels/nvidia>)
target_link_libraries(kernels_hip INTERFACE CUDA::cudart_static)

kernels_choose_gpu_targets(ENVIRONMENT GPU_TARGETS FALLBACK sm_90 PATTERN "[0-9]+\\.[0-9]"
  COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader,nounits)
list(TRANSFORM device_targets REPLACE "^([0-9]+)\\.([0-9])$" "sm_\\1\\2")

set(device_compiler ${KERNELS_NVCC} -x cu -ccbin ${CMAKE_CXX_COMPILER} --expt-relaxed-constexpr
  -Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra
  -Xfatbin=-compress-all -I${hip_mapping})
foreach(target ${device_targets})
  string(REPLACE sm_ compute_ virtual ${target})
  list(APPEND device_compiler -gencode=arch=${virtual},code=${target})
endforeach()
if(KERNELS_WERROR)
  list(APPEND device_compiler -Werror=all-warnings)
endif()
