# A project of its own, in C alone, which meets the installed package in each way there is to switch.
cmake_minimum_required(VERSION 3.25)
project(kernels_miopen_clients LANGUAGES C)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
add_compile_definitions(_GNU_SOURCE)
find_package(kernels REQUIRED)

add_executable(alone main.c client.c)
target_link_libraries(alone PRIVATE kernels::miopen ${CMAKE_DL_LIBS})

add_library(stand_in SHARED stand_in.c)
target_compile_definitions(stand_in INTERFACE KEEPS_MIOPEN)
target_include_directories(stand_in SYSTEM PUBLIC
  $<TARGET_PROPERTY:kernels::miopen,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(stand_in PUBLIC kernels::hip ${CMAKE_DL_LIBS})

add_executable(relinked main.c client.c)
target_link_libraries(relinked PRIVATE kernels::miopen_reduce kernels::miopen_batchnorm stand_in)
add_executable(unchanged main.c client.c)
target_link_libraries(unchanged PRIVATE stand_in)
add_library(plugin MODULE client.c)
target_link_libraries(plugin PRIVATE stand_in)
add_executable(plugin_host plugin_host.c)
target_link_libraries(plugin_host PRIVATE ${CMAKE_DL_LIBS})

enable_testing()
add_test(NAME Alone COMMAND alone)
add_test(NAME Relinked COMMAND relinked)
add_test(NAME Preloaded COMMAND unchanged)
add_test(NAME PreloadedUnderAPlugin COMMAND plugin_host $<TARGET_FILE:plugin>)
add_test(NAME PreloadedWithoutMiopen COMMAND ${CMAKE_COMMAND} -E true)
set_tests_properties(Preloaded PreloadedUnderAPlugin PreloadedWithoutMiopen PROPERTIES
  ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:kernels::miopen_reduce>:$<TARGET_FILE:kernels::miopen_batchnorm>;LD_BIND_NOW=1"
  FAIL_REGULAR_EXPRESSION "cannot be preloaded")

add_test(NAME NotSwitched COMMAND unchanged)
add_test(NAME NotSwitchedUnderAPlugin COMMAND plugin_host $<TARGET_FILE:plugin>)
set_tests_properties(NotSwitched NotSwitchedUnderAPlugin PROPERTIES
  PASS_REGULAR_EXPRESSION "failed: .miopenGetReductionIndicesSize")

add_test(NAME TheReductionAloneLeavesBatchnormToMiopen COMMAND unchanged)
set_tests_properties(TheReductionAloneLeavesBatchnormToMiopen PROPERTIES
  ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:kernels::miopen_reduce> PASS_REGULAR_EXPRESSION "failed: .train")

add_test(NAME LogsOneLinePerCall COMMAND sh -c
  "test \"$(KERNELS_LOG=1 \"$0\" 2>&1 | grep -c kernels_format)\" = 11" $<TARGET_FILE:relinked>)
