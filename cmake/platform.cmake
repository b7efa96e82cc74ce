# Chooses the platform, and defines for it:
#
#   kernels::hip                             <hip/hip_runtime.h> and its runtime, for host code
#   kernels_device_sources(target files...)  compiles .hip files into a target
set(KERNELS_PLATFORM "$ENV{KERNELS_PLATFORM}" CACHE STRING
  "amd, nvidia or host. If empty, the GPU platform whose compiler is found")
set(GPU_TARGETS "" CACHE STRING
  "The GPUs to build for, such as gfx90a or sm_90. If empty, those that are present")

include(${CMAKE_CURRENT_LIST_DIR}/find-rocm.cmake)
# AMD is withdrawing hipcc, but a distribution's HIP may have nothing else.
find_program(KERNELS_HIP_COMPILER NAMES amdclang++ hipcc HINTS ${kernels_rocm_root}
  PATH_SUFFIXES bin lib/llvm/bin NO_DEFAULT_PATH)
find_program(KERNELS_HIP_COMPILER NAMES amdclang++ hipcc)
find_program(KERNELS_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)

if(NOT KERNELS_PLATFORM)
  if(KERNELS_NVCC AND (NOT KERNELS_HIP_COMPILER OR (EXISTS /dev/nvidiactl AND NOT EXISTS /dev/kfd)))
    set_property(CACHE KERNELS_PLATFORM PROPERTY VALUE nvidia)
  elseif(KERNELS_HIP_COMPILER)
    set_property(CACHE KERNELS_PLATFORM PROPERTY VALUE amd)
  else()
    message(FATAL_ERROR "No GPU compiler was found: neither amdclang++, hipcc nor nvcc. Install ROCm "
      "or CUDA, set ROCM_PATH or CUDA_PATH to it, or pass -DKERNELS_PLATFORM=host to run on the CPU.")
  endif()
endif()
if(NOT KERNELS_PLATFORM MATCHES "^(amd|nvidia|host)$")
  message(FATAL_ERROR "KERNELS_PLATFORM is '${KERNELS_PLATFORM}', but must be amd, nvidia or host.")
endif()

string(TOUPPER KERNELS_PLATFORM_${KERNELS_PLATFORM} platform_macro)
target_compile_definitions(kernels_options INTERFACE ${platform_macro})

# Sets device_targets to the first of these that names any: the option GPU_TARGETS, a variable of the
# ENVIRONMENT, what matches PATTERN in the output of COMMAND, and FALLBACK.
function(kernels_choose_gpu_targets)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "PATTERN;FALLBACK" "ENVIRONMENT;COMMAND")
  set(targets "${GPU_TARGETS}")
  set(origin GPU_TARGETS)
  foreach(variable ${arg_ENVIRONMENT})
    if(NOT targets)
      set(targets "$ENV{${variable}}")
      set(origin "${variable} in the environment")
    endif()
  endforeach()
  # CMake can run again in a later build, without those variables.
  if(NOT targets)
    set(targets "$CACHE{KERNELS_NAMED_TARGETS}")
    set(origin "the environment of an earlier run")
  elseif(NOT GPU_TARGETS)
    set(KERNELS_NAMED_TARGETS "${targets}" CACHE INTERNAL "What the environment last named")
  endif()
  string(REGEX MATCHALL "[^;, ]+" targets "${targets}")
  if(NOT targets)
    execute_process(COMMAND ${arg_COMMAND} OUTPUT_VARIABLE listing ERROR_QUIET)
    string(REGEX MATCHALL "${arg_PATTERN}" targets "${listing}")
    set(origin "the GPUs present")
  endif()
  if(NOT targets)
    set(targets ${arg_FALLBACK})
    set(origin "the default")
    set(advice "Name yours, as with GPU_TARGETS=${targets} in the environment.")
    # pip shows a build's output only if it fails.
    if(SKBUILD)
      message(FATAL_ERROR "No GPU is visible, so it is unknown which to build for. ${advice}")
    endif()
    message(WARNING "No GPU is visible, so this build will run only on ${targets}. ${advice}")
  endif()
  list(REMOVE_DUPLICATES targets)
  message(STATUS "Building the kernels for ${targets}, from ${origin}")
  set(device_targets ${targets} PARENT_SCOPE)
  set(device_targets_origin ${origin} PARENT_SCOPE)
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
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${device_compiler} -std=c++20 -O3 ${device_options}
        -D${platform_macro} -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
        -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building ${source} for ${device_targets}"
      VERBATIM)
    target_sources(${target} PRIVATE ${object})
  endforeach()
endfunction()
