# Each folder's tests are one program, kernels-FOLDER-tests.
find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
include(support/add_tests.cmake)

add_library(kernels_test_support INTERFACE)
target_link_libraries(kernels_test_support INTERFACE kernels_harness kernels_unoptimized GTest::gtest_main)
target_compile_definitions(kernels_test_support INTERFACE
  KERNELS_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

add_library(kernels_test_kernels STATIC)
kernels_device_sources(kernels_test_kernels support/early_reader.hip support/blocker.hip)
target_link_libraries(kernels_test_kernels PRIVATE kernels_harness)
set_target_properties(kernels_test_kernels PROPERTIES LINKER_LANGUAGE CXX)

add_library(kernels_random_operations STATIC support/random_operations.cpp)
target_link_libraries(kernels_random_operations PUBLIC kernels_harness kernels_unoptimized GTest::gtest)

add_test_program(batchnorm ON_EACH_DEVICE LIBRARIES kernels_test_kernels)
add_test_program(quantize ON_EACH_DEVICE)
add_test_program(reduce ON_EACH_DEVICE LIBRARIES kernels_peers kernels_test_kernels)
add_test_program(core LIBRARIES kernels_test_kernels)
add_test_program(document LIBRARIES kernels_random_operations nlohmann_json::nlohmann_json)
add_test_program(c LIBRARIES kernels_random_operations kernels::c)
add_test_program(miopen LIBRARIES kernels_miopen_caller kernels::miopen)
add_test_program(harness LIBRARIES kernels_workloads ENVIRONMENT KERNELS_HOST_DEVICE=gfx942)
add_test_program(driver LIBRARIES kernels_driver kernels_random_operations)
target_compile_definitions(kernels-driver-tests PRIVATE KERNELS_DRIVER="$<TARGET_FILE:kernels-driver>")
add_dependencies(kernels-driver-tests kernels-driver)

if(KERNELS_PLATFORM STREQUAL host)
  add_test_program(platform ON_EACH_DEVICE SOURCES platform/executor_test.cpp)
elseif(KERNELS_PLATFORM STREQUAL amd)
  add_test_program(platform SOURCES platform/amd_runtime_test.cpp LABELS without_gpu)
elseif(TARGET CUDA::cublasLt AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.9)
  add_test_program(platform SOURCES platform/cublas_test.cpp LIBRARIES CUDA::cublasLt)
else()
  add_custom_target(kernels-platform-tests)
endif()

if(KERNELS_PLATFORM STREQUAL host)
  # These targets have no other tests of their own.
  foreach(device gfx1030 gfx1151 gfx1201)
    foreach(part batchnorm reduce)
      set(name WaitingIsPlanned.${part}.${device})
      add_test(NAME ${name} COMMAND kernels-${part}-tests --gtest_filter=*.IsPlannedForTheCasesOfAGpu)
      set_tests_properties(${name} PROPERTIES LABELS ${part} ENVIRONMENT KERNELS_HOST_DEVICE=${device})
    endforeach()
  endforeach()
  add_test(NAME Launches.AreForgotten COMMAND ${CMAKE_COMMAND} -E rm -f ${launch_log})
  set_tests_properties(Launches.AreForgotten PROPERTIES FIXTURES_SETUP empty_launch_log)
  if(NOT KERNELS_SANITIZE)
    add_test(NAME Launches.CoverEveryKernel COMMAND
      ${CMAKE_CURRENT_SOURCE_DIR}/support/unlaunched.sh $<TARGET_SONAME_FILE:kernels> ${launch_log})
    set_tests_properties(Launches.CoverEveryKernel PROPERTIES FIXTURES_REQUIRED full_launch_log)
  endif()
endif()

foreach(tool memcheck racecheck initcheck synccheck)
  add_test(NAME ComputeSanitizer.${tool} COMMAND
    ${CMAKE_CURRENT_SOURCE_DIR}/support/compute_sanitizer.sh ${tool} $<TARGET_FILE_DIR:kernels-core-tests>)
  set_tests_properties(ComputeSanitizer.${tool} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77
    ENVIRONMENT KERNELS_PLATFORM=${KERNELS_PLATFORM})
endforeach()

add_test(NAME Benchmarks.CheckAndTimeEachOperation COMMAND kernels-benchmarks
  "--benchmark_filter=^(pool_|matrix_(variance|count)_cols_5120|sequence_mean|bn_.*_s4_|mxfp8_decode|mxfp8_rows_and|dequantize_fp8|bn_new|miopen_.*call|reduce_sweep/00|(training|backward)_sweep/000)")
add_test(NAME Benchmarks.ShowMiopenNoneOfItsNames COMMAND nm --dynamic $<TARGET_FILE:kernels-benchmarks>)
set_tests_properties(Benchmarks.ShowMiopenNoneOfItsNames PROPERTIES FAIL_REGULAR_EXPRESSION " miopen[A-Z]")

set(KERNELS_MIOPEN_KIT "" CACHE PATH "What miopen/real/kit.sh has laid out, to test the host platform with")
if(KERNELS_MIOPEN_KIT)
  add_subdirectory(miopen/real)
endif()
if(KERNELS_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_subdirectory(fuzz)
endif()
if(NOT KERNELS_SANITIZE)
  add_test(NAME Package.InstalledAndMoved
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/run.sh installed ${PROJECT_BINARY_DIR})
  set_tests_properties(Package.InstalledAndMoved PROPERTIES LABELS package)
endif()
