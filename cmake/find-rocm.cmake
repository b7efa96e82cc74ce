# Sets kernels_rocm_root to ROCm's folder, or to nothing. The installed package uses this too.
set(kernels_rocm_root "$ENV{ROCM_PATH}")
if(NOT kernels_rocm_root)
  # ROCm's Python wheels put only launchers on the PATH, and keep the rest in site-packages. pip hides
  # that folder from a build by the two variables.
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE rocm-sdk path --root
    OUTPUT_VARIABLE kernels_rocm_root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT kernels_rocm_root)
  set(kernels_rocm_root "$CACHE{KERNELS_ROCM_ROOT}")
endif()
if(NOT kernels_rocm_root AND IS_DIRECTORY /opt/rocm)
  set(kernels_rocm_root /opt/rocm)
endif()

# Nothing that was found in another ROCm may stay.
if(DEFINED CACHE{KERNELS_ROCM_ROOT} AND NOT "${kernels_rocm_root}" STREQUAL "${KERNELS_ROCM_ROOT}")
  foreach(found HIP_COMPILER HIP_INCLUDE HIP_LIBRARY MIOPEN_INCLUDE)
    unset(KERNELS_${found} CACHE)
  endforeach()
endif()
set(KERNELS_ROCM_ROOT "${kernels_rocm_root}" CACHE INTERNAL "The ROCm that was last used")
