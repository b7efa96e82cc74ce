# kernels_options: how all of the project's own code is compiled. It reaches no user's code.
add_library(kernels_options INTERFACE)
target_include_directories(kernels_options INTERFACE ${PROJECT_SOURCE_DIR})
# Fused multiply-adds would make the references' f32 steps depend on the CPU.
target_compile_options(kernels_options INTERFACE
  -Wall -Wextra -Wshadow -Wswitch-enum -ffp-contract=off $<$<BOOL:${KERNELS_WERROR}>:-Werror>
  # With __FILE__ relative to the project, a compiler cache serves every clone.
  -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=
  # -O3 takes half as long again, and the speed that matters is the GPU's.
  $<$<CONFIG:Release>:-O2>)

if(KERNELS_SANITIZE)
  # C callers can put any number in an enum, which has to be read to be refused.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=enum -fno-sanitize-recover=all)
  target_compile_options(kernels_options INTERFACE ${sanitizers} -O1 -g1)
  # Otherwise each read of threadIdx is a call, which ASan intercepts.
  target_compile_options(kernels_options INTERFACE -ftls-model=initial-exec)
  target_compile_definitions(kernels_options INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(kernels_options INTERFACE ${sanitizers})
endif()

# Compiles files of a target as one translation unit, since each by itself would spend most of its
# time on the same headers and templates. Names in their anonymous namespaces must differ.
function(kernels_unity_sources target group)
  target_sources(${target} PRIVATE ${ARGN})
  # Clang's static analyzer follows included sources only where the file's name has this word.
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP UnifiedSource_${group})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()
