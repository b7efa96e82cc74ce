if(NOT KERNELS_HIP_COMPILER)
  message(FATAL_ERROR "The amd platform needs amdclang++ or hipcc. Install ROCm, or set ROCM_PATH to it.")
endif()
if(NOT kernels_rocm_root)
  string(REGEX REPLACE "((/lib)?/llvm)?/bin/[^/]*$" "" kernels_rocm_root ${KERNELS_HIP_COMPILER})
endif()

include(${CMAKE_CURRENT_LIST_DIR}/find-hip.cmake)
add_library(kernels_hip INTERFACE)
target_link_libraries(kernels_hip INTERFACE kernels::amdhip64)

set(device_compiler ${KERNELS_HIP_COMPILER} -x hip -fPIC -fvisibility=hidden -Wall -Wextra)
# hipcc passes these itself.
if(NOT KERNELS_HIP_COMPILER MATCHES "hipcc$")
  list(APPEND device_compiler --rocm-path=${kernels_rocm_root} --hip-path=${kernels_rocm_root})
  if(IS_DIRECTORY ${kernels_rocm_root}/lib/llvm/amdgcn/bitcode)
    list(APPEND device_compiler --hip-device-lib-path=${kernels_rocm_root}/lib/llvm/amdgcn/bitcode)
  endif()
endif()

# Compiles one function, and sets `refusal` to what the compiler says if that fails. It takes a
# pointer, as that is what a linker older than the compiler cannot read in bitcode.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/probe.hip
  CONTENT "__attribute__((device, used)) void probe(int* x) { *x = 0; }\n")
function(probe target)
  execute_process(COMMAND ${device_compiler} ${ARGN} --offload-arch=${target}
    -c ${PROJECT_BINARY_DIR}/probe.hip -o ${PROJECT_BINARY_DIR}/probe.o
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
  set(refusal "" PARENT_SCOPE)
  if(NOT status EQUAL 0)
    set(refusal "status ${status}\n${errors}" PARENT_SCOPE)
  endif()
endfunction()

kernels_choose_gpu_targets(ENVIRONMENT GPU_TARGETS PYTORCH_ROCM_ARCH FALLBACK gfx90a
  PATTERN "gfx[1-9][0-9a-f][0-9a-f]+" COMMAND ${kernels_rocm_root}/bin/rocm_agent_enumerator)
foreach(target ${device_targets})
  if(NOT target MATCHES "^gfx[0-9a-f]+(:[a-z]+[+-])*$")
    message(FATAL_ERROR
      "${device_targets_origin} has '${target}', but must list processors, as in \"gfx942;gfx1100\".")
  endif()
  probe(${target})
  if(refusal)
    message(FATAL_ERROR "${KERNELS_HIP_COMPILER} cannot build for ${target}, from "
      "${device_targets_origin}. Install a ROCm that supports this GPU, and set ROCM_PATH to it. "
      "The compiler ended with ${refusal}")
  endif()
endforeach()

# In a header, since as a definition it would make every file's object depend on the targets.
list(JOIN device_targets "\", \"" quoted_targets)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/gpu_targets.h
  CONTENT "#define KERNELS_GPU_TARGETS \"${quoted_targets}\"\n")
target_include_directories(kernels_options INTERFACE ${PROJECT_BINARY_DIR}/generated)

# An old hipcc lacks some of these options, and refuses others because it passes them itself.
# They follow -O3, which before clang 22 cancels an earlier -fno-slp-vectorize.
function(add_if_accepted)
  list(GET device_targets 0 target)
  probe(${target} ${device_options} ${ARGN} -Werror)
  if(NOT refusal)
    set(device_options ${device_options} ${ARGN} PARENT_SCOPE)
  endif()
endfunction()

# A call in a kernel takes scratch memory.
add_if_accepted(-mllvm -amdgpu-early-inline-all=true -mllvm -amdgpu-function-calls=false)
# Both passes keep values in registers that cost less to make again, and the larger kernels spill.
add_if_accepted(-fno-slp-vectorize -mllvm -disable-machine-licm)
# The compiler's own symbols would be a tenth of the library.
add_if_accepted(-Xoffload-linker --discard-all)

# Older compilers, such as clang 19, see too late that a kernel's pointers are global. They then use
# flat loads, which cannot be waited for one by one. ThinLTO gives them a second look.
list(GET device_targets 0 first_target)
execute_process(COMMAND ${device_compiler} -std=c++20 -O3 ${device_options} -D${platform_macro}
  -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include --offload-arch=${first_target}
  --cuda-device-only -S ${PROJECT_SOURCE_DIR}/kernels/quantize/tensor_scale.hip -o -
  OUTPUT_VARIABLE assembly ERROR_QUIET)
if(assembly MATCHES flat_load)
  add_if_accepted(-foffload-lto=thin -mllvm -vectorize-slp=false)
endif()

list(TRANSFORM device_targets PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
list(APPEND device_options ${architectures})
if(NOT KERNELS_HIP_INCLUDE IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  list(APPEND device_options -isystem ${KERNELS_HIP_INCLUDE})
endif()
if(KERNELS_WERROR)
  list(APPEND device_options -Werror)
endif()
