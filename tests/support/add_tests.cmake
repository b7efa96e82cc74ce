# Turns a folder of tests into a program, and gives its tests to CTest.

set(launch_log ${CMAKE_CURRENT_BINARY_DIR}/launches.txt)

# Registers the tests in `sources` under a suffix. Any further arguments are more properties.
function(register_tests target sources suffix labels environment)
  gtest_add_tests(TARGET ${target} SOURCES ${sources} TEST_SUFFIX "${suffix}" TEST_LIST names)
  if(KERNELS_SANITIZE)
    list(APPEND environment KERNELS_BARE_BUFFERS=1)
  endif()
  set_tests_properties(${names} PROPERTIES LABELS "${labels}" ENVIRONMENT "${environment}"
    SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]" ${ARGN})
  list(FILTER names INCLUDE REGEX "^[A-Za-z]*Gpu\\.")
  if(names)
    set_tests_properties(${names} PROPERTIES LABELS "${labels};gpu")
  endif()
endfunction()

# Each emulated device gets other schedules, and other random problems. The further arguments are
# its KERNELS_HOST_ variables. The small devices alone must launch every kernel.
function(register_on_device target sources part device seed)
  list(TRANSFORM ARGN PREPEND KERNELS_HOST_ OUTPUT_VARIABLE environment)
  list(APPEND environment KERNELS_TEST_SEED=${seed})
  # The sanitizers take one small device, and both only for batchnorm, whose kernels differ on them.
  if(KERNELS_SANITIZE AND device STREQUAL small_nvidia AND NOT part STREQUAL batchnorm)
    return()
  elseif(device MATCHES "^small_")
    register_tests(${target} "${sources}" .${device} "${part};${device}"
      "${environment};KERNELS_HOST_LAUNCH_LOG=${launch_log}"
      FIXTURES_REQUIRED empty_launch_log FIXTURES_SETUP full_launch_log)
  elseif(NOT KERNELS_SANITIZE)
    register_tests(${target} "${sources}" .${device} "${part};${device};large_device" "${environment}")
  endif()
endfunction()

# add_test_program(FOLDER [ON_EACH_DEVICE] [SOURCES ...] [LIBRARIES ...] [LABELS ...] [ENVIRONMENT ...])
# The sources are the folder's *_test.cpp by default. Every test has the folder's name as a label.
function(add_test_program part)
  cmake_parse_arguments(PARSE_ARGV 1 arg ON_EACH_DEVICE "" "SOURCES;LIBRARIES;LABELS;ENVIRONMENT")
  set(target kernels-${part}-tests)
  if(arg_SOURCES)
    add_executable(${target} ${arg_SOURCES})
  else()
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS ${part}/*_test.cpp)
    add_executable(${target})
    kernels_unity_sources(${target} ${part} ${arg_SOURCES})
  endif()
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES} kernels_test_support)

  if(arg_ON_EACH_DEVICE AND KERNELS_PLATFORM STREQUAL host)
    # On a small device, small problems get the schedules of large ones.
    register_on_device(${target} "${arg_SOURCES}" ${part} small_gfx942 0 DEVICE=gfx942 COMPUTE_UNITS=2)
    register_on_device(${target} "${arg_SOURCES}" ${part} small_nvidia 1000
      WAVE_SIZE=32 ORDER=descending COMPUTE_UNITS=2)
    register_on_device(${target} "${arg_SOURCES}" ${part} gfx90a 2000 DEVICE=gfx90a ORDER=descending)
    register_on_device(${target} "${arg_SOURCES}" ${part} h100 3000 WAVE_SIZE=32 COMPUTE_UNITS=132)
    register_on_device(${target} "${arg_SOURCES}" ${part} gfx942 4000 DEVICE=gfx942)
    register_on_device(${target} "${arg_SOURCES}" ${part} gfx950 5000 DEVICE=gfx950 ORDER=descending)
    register_on_device(${target} "${arg_SOURCES}" ${part} gfx1100 6000 DEVICE=gfx1100)
  else()
    list(PREPEND arg_LABELS ${part})
    register_tests(${target} "${arg_SOURCES}" "" "${arg_LABELS}" "${arg_ENVIRONMENT}")
  endif()
endfunction()
