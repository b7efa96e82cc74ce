# Chooses the platform, and defines for it:
#
#   kernels::hip                             <hip/hip_runtime.h> and its runtime, for host code
#   kernels_device_sources(target files...)  compiles .hip files into a target
set(KERNELS_PLATFORM "$ENV{KERNELS_PLATFORM}" CACHE STRING
  "amd, nvidia or host. If empty, the GPU platform whose compiler is found")
set(GPU_TARGETS "" CACHE STRING
  "The GPUs to build for, such as gfx90a or sm_90. If empty, those that are present")

find_program(KERNELS_HIPCC hipcc HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin)
find_program(KERNELS_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)

if(NOT KERNELS_PLATFORM)
  if(KERNELS_NVCC AND (NOT KERNELS_HIPCC OR (EXISTS /dev/nvidiactl AND NOT EXISTS /dev/kfd)))
    set_property(CACHE KERNELS_PLATFORM PROPERTY VALUE nvidia)
  elseif(KERNELS_HIPCC)
    set_property(CACHE KERNELS_PLATFORM PROPERTY VALUE amd)
  else()
    message(FATAL_ERROR "Neither hipcc nor nvcc was found. Install ROCm or CUDA, or pass "
      "-DKERNELS_PLATFORM=host to run the kernels on the CPU.")
  endif()
endif()
if(NOT KERNELS_PLATFORM MATCHES "^(amd|nvidia|host)$")
  message(FATAL_ERROR "KERNELS_PLATFORM is '${KERNELS_PLATFORM}', but must be amd, nvidia or host.")
endif()

string(TOUPPER KERNELS_PLATFORM_${KERNELS_PLATFORM} platform_macro)
target_compile_definitions(kernels_options INTERFACE ${platform_macro})

# Sets `out` to GPU_TARGETS, or else to what matches `pattern` in a command's output, or else to
# `fallback`.
function(kernels_gpu_targets out fallback pattern)
  set(targets ${GPU_TARGETS})
  if(NOT targets)
    execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE listing ERROR_QUIET)
    string(REGEX MATCHALL "${pattern}" targets "${listing}")
    list(REMOVE_DUPLICATES targets)
  endif()
  if(NOT targets)
    set(targets ${fallback})
  endif()
  set(${out} ${targets} PARENT_SCOPE)
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/${KERNELS_PLATFORM}.cmake)
add_library(kernels::hip ALIAS kernels_hip)
set_target_properties(kernels_hip PROPERTIES EXPORT_NAME hip)

# The GPU compilers run as custom commands. CMake's HIP language does not accept Debian's packages,
# and this way a project that embeds ours keeps its own C++ compiler and enables no language.
function(kernels_device_sources target)
  if(KERNELS_PLATFORM STREQUAL host)
    target_sources(${target} PRIVATE ${ARGN})
    # At -O1 they take twice as long to compile, and under the sanitizers three times.
    set(level $<IF:$<BOOL:${KERNELS_SANITIZE}>,-O0,$<$<CONFIG:Release>:-Og>>)
    set_source_files_properties(${ARGN} PROPERTIES
      LANGUAGE CXX COMPILE_OPTIONS "-xc++;-fno-strict-aliasing;${level}")
    return()
  endif()

  foreach(source ${ARGN})
    set(object ${CMAKE_CURRENT_BINARY_DIR}/device/${source}.o)
    cmake_path(GET object PARENT_PATH directory)
    file(MAKE_DIRECTORY ${directory})
    add_custom_command(OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${device_compiler} -std=c++20 -O3 -D${platform_macro}
        -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
        -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building ${source} for ${device_targets}"
      VERBATIM)
    target_sources(${target} PRIVATE ${object})
  endforeach()
endfunction()
