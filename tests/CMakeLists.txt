find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

set(kernel_tests batchnorm_activation_test.cpp batchnorm_grades_test.cpp batchnorm_parts_test.cpp
  batchnorm_property_test.cpp batchnorm_registers_test.cpp batchnorm_test.cpp batchnorm_waiting_test.cpp
  quantization_exhaustive_test.cpp quantization_property_test.cpp quantization_test.cpp
  reduction_property_test.cpp reduction_test.cpp sequence_test.cpp)
set(other_tests aliasing_test.cpp arguments_test.cpp c_api_test.cpp check_test.cpp concurrency_test.cpp
  descriptor_test.cpp document_test.cpp driver_checkpoint_test.cpp driver_files_test.cpp driver_test.cpp
  gpu_test.cpp hipdnn_test.cpp json_test.cpp miopen_test.cpp released_formats_test.cpp replay_test.cpp)
if(KERNELS_PLATFORM STREQUAL host)
  list(APPEND kernel_tests executor_test.cpp)
endif()

set(gpu_libraries)
if(TARGET CUDA::cublasLt AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.9)
  list(APPEND other_tests cublas_test.cpp)
  list(APPEND gpu_libraries CUDA::cublasLt)
  # clang-tidy reads it from this build, and cannot read what GCC precompiled.
  set_source_files_properties(cublas_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()

add_library(kernels_random_operations STATIC random_operations.cpp)
target_link_libraries(kernels_random_operations PUBLIC kernels_driver GTest::gtest)

add_executable(kernels-tests ${kernel_tests} ${other_tests} schedule_test.cpp)
kernels_device_sources(kernels-tests early_reader.hip rival.hip)
target_link_libraries(kernels-tests PRIVATE kernels_random_operations kernels_peers kernels_workloads
  kernels::c GTest::gtest_main ${gpu_libraries})
target_compile_definitions(kernels-tests PRIVATE KERNELS_DRIVER="$<TARGET_FILE:kernels-driver>"
  KERNELS_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
kernels_precompile(kernels-tests <gtest/gtest.h> <nlohmann/json.hpp>)
add_dependencies(kernels-tests kernels-driver)

# Any further arguments are more properties.
function(add_tests sources suffix label environment)
  gtest_add_tests(TARGET kernels-tests SOURCES ${sources} TEST_SUFFIX "${suffix}" TEST_LIST names)
  if(KERNELS_SANITIZE)
    list(APPEND environment KERNELS_BARE_BUFFERS=1)
  endif()
  set_tests_properties(${names} PROPERTIES LABELS ${label} ENVIRONMENT "${environment}"
    SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]" ${ARGN})
  list(FILTER names INCLUDE REGEX "^[A-Za-z]*Gpu\\.")
  if(names)
    set_tests_properties(${names} PROPERTIES LABELS gpu)
  endif()
endfunction()

# Each emulated device gets other schedules, and other random problems.
function(add_emulated_tests name seed)
  list(TRANSFORM ARGN PREPEND KERNELS_HOST_ OUTPUT_VARIABLE environment)
  list(APPEND environment KERNELS_TEST_SEED=${seed} KERNELS_HOST_LAUNCH_LOG=${launch_log})
  add_tests("${kernel_tests}" .${name} ${name} "${environment}"
    FIXTURES_REQUIRED empty_launch_log FIXTURES_SETUP full_launch_log)
endfunction()

add_tests("${other_tests}" "" api "")
if(KERNELS_PLATFORM STREQUAL host)
  set(launch_log ${CMAKE_CURRENT_BINARY_DIR}/launches.txt)
  add_test(NAME Launches.AreForgotten COMMAND ${CMAKE_COMMAND} -E rm -f ${launch_log})
  set_tests_properties(Launches.AreForgotten PROPERTIES FIXTURES_SETUP empty_launch_log)

  # On a small device, small problems get the schedules of large ones.
  add_emulated_tests(small_gfx942 0 DEVICE=gfx942 COMPUTE_UNITS=2)
  add_emulated_tests(small_nvidia 1000 WAVE_SIZE=32 ORDER=descending COMPUTE_UNITS=2)
  if(NOT KERNELS_SANITIZE)
    add_emulated_tests(gfx90a 2000 DEVICE=gfx90a ORDER=descending)
    add_emulated_tests(h100 3000 WAVE_SIZE=32 COMPUTE_UNITS=132)
    add_emulated_tests(gfx942 4000 DEVICE=gfx942)
    add_emulated_tests(gfx950 5000 DEVICE=gfx950 ORDER=descending)
    add_emulated_tests(gfx1100 6000 DEVICE=gfx1100)

    add_test(NAME Launches.CoverEveryKernel
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/unlaunched.sh $<TARGET_SONAME_FILE:kernels> ${launch_log})
    set_tests_properties(Launches.CoverEveryKernel PROPERTIES FIXTURES_REQUIRED full_launch_log)
  endif()
  add_tests(schedule_test.cpp "" api KERNELS_HOST_DEVICE=gfx942)
else()
  add_tests("${kernel_tests}" "" kernels "")
endif()

foreach(tool memcheck racecheck initcheck synccheck)
  add_test(NAME ComputeSanitizer.${tool}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compute_sanitizer.sh ${tool} $<TARGET_FILE:kernels-tests>)
  set_tests_properties(ComputeSanitizer.${tool} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77
    ENVIRONMENT KERNELS_PLATFORM=${KERNELS_PLATFORM})
endforeach()

if(KERNELS_PLATFORM STREQUAL amd)
  add_executable(kernels-amd-runtime-tests amd_runtime_test.cpp)
  target_link_libraries(kernels-amd-runtime-tests PRIVATE kernels kernels_options kernels::hip GTest::gtest_main)
  gtest_add_tests(TARGET kernels-amd-runtime-tests TEST_LIST names)
  set_tests_properties(${names} PROPERTIES LABELS without_gpu)
endif()

add_test(NAME Benchmarks.CheckAndTimeEachOperation COMMAND kernels-benchmarks
  "--benchmark_filter=^(pool_|sequence_mean|bn_.*_s4_|mxfp8_decode|mxfp8_rows_and|dequantize_fp8|bn_new|miopen_call|reduce_sweep/00|(training|backward)_sweep/000)")
if(KERNELS_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_subdirectory(fuzz)
endif()
if(NOT KERNELS_SANITIZE)
  add_test(NAME Package.InstalledAndMoved
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package.sh installed ${PROJECT_BINARY_DIR})
endif()
