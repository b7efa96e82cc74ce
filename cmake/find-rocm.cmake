# Sets kernels_rocm_root to ROCm's folder, or to nothing. The installed package uses this too.
set(kernels_rocm_root "$ENV{ROCM_PATH}")
if(NOT kernels_rocm_root)
  # ROCm's Python wheels put only launchers on the PATH, and keep the rest in site-packages.
  execute_process(COMMAND rocm-sdk path --root
    OUTPUT_VARIABLE kernels_rocm_root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT kernels_rocm_root AND IS_DIRECTORY /opt/rocm)
  set(kernels_rocm_root /opt/rocm)
endif()
