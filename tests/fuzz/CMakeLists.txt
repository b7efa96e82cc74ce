# libFuzzer's targets. Each has a short seeded run among the tests, and `./dev fuzz` runs them longer.

# The fuzzers steer by the code that reads input. The kernels and references would only be slower.
target_compile_options(kernels PRIVATE -fsanitize=fuzzer-no-link)
target_compile_options(kernels_driver PRIVATE -fsanitize=fuzzer-no-link)
get_target_property(sources kernels SOURCES)
list(FILTER sources INCLUDE REGEX "^(kernels|src/reference)/")
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/)
set_property(SOURCE ${sources} TARGET_DIRECTORY kernels
  APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)

add_library(kernels_fuzz_properties STATIC properties.cpp safetensors_file.cpp)
target_link_libraries(kernels_fuzz_properties PUBLIC kernels_driver)
target_link_options(kernels_fuzz_properties INTERFACE -fsanitize=fuzzer)
add_library(kernels_json_mutator OBJECT json_mutator.cpp)
target_link_libraries(kernels_json_mutator PRIVATE kernels_driver)

add_custom_target(kernels-fuzzers)
# Any further arguments are libraries.
function(add_fuzzer name runs)
  set(target kernels-fuzz-${name})
  add_executable(${target} ${name}.cpp)
  target_link_libraries(${target} PRIVATE kernels_fuzz_properties ${ARGN})
  add_dependencies(kernels-fuzzers ${target})
  add_test(NAME Fuzz.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:${target}> ${name} -seed=1 -runs=${runs})
  set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzz)
endfunction()

add_fuzzer(commands 2000)
add_fuzzer(descriptors 5000 kernels_random_operations)
add_fuzzer(folder 300 kernels_json_mutator)
add_fuzzer(json 2000 kernels_json_mutator)
add_fuzzer(safetensors 500 kernels_json_mutator)
