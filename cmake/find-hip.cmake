# Defines kernels::amdhip64, the HIP runtime for host code. The installed package uses this too.
# HIP's own CMake package would ask for the compiler's libraries, which host code does not need.
find_path(KERNELS_HIP_INCLUDE hip/hip_runtime_api.h HINTS ${kernels_rocm_root} PATH_SUFFIXES include)
find_library(KERNELS_HIP_LIBRARY amdhip64 HINTS ${kernels_rocm_root} PATH_SUFFIXES lib)
if(NOT KERNELS_HIP_INCLUDE OR NOT KERNELS_HIP_LIBRARY)
  message(FATAL_ERROR "HIP's headers and library were not found. Set ROCM_PATH to the folder of a "
    "ROCm that has them. With ROCm's Python wheels, they are in the package rocm[devel].")
endif()

if(NOT TARGET kernels::amdhip64)
  add_library(kernels::amdhip64 SHARED IMPORTED GLOBAL)
  set_target_properties(kernels::amdhip64 PROPERTIES
    IMPORTED_LOCATION ${KERNELS_HIP_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${KERNELS_HIP_INCLUDE}
    INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__)
endif()
