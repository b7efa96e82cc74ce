# A client of the real MIOpen, compiled with its header. It runs under the kit's loader, and finds
# the kit's libraries before the system's.
set(target kernels-real-miopen-tests)
set(kit ${KERNELS_MIOPEN_KIT})
set(shared_tests references_test.cpp scratch_test.cpp)
list(TRANSFORM shared_tests PREPEND ${PROJECT_SOURCE_DIR}/tests/miopen/)
add_executable(${target} ${PROJECT_SOURCE_DIR}/tools/harness/miopen.cpp)
kernels_unity_sources(${target} real_miopen ${shared_tests} logged_test.cpp preloaded_test.cpp)
target_include_directories(${target} SYSTEM PRIVATE ${kit}/include)
target_compile_definitions(${target} PRIVATE KERNELS_DRIVER="$<TARGET_FILE:kernels-driver>")
target_link_libraries(${target} PRIVATE kernels_driver kernels_test_support
  ${kit}/lib/libMIOpen.so ${CMAKE_DL_LIBS})
target_link_options(${target} PRIVATE
  LINKER:--allow-shlib-undefined,--disable-new-dtags,--dynamic-linker=${kit}/lib/ld.so)
set_target_properties(${target} PROPERTIES BUILD_RPATH ${kit}/lib)
add_dependencies(${target} kernels-driver kernels_miopen_batchnorm kernels_miopen_reduce)

set(preload LD_PRELOAD=$<TARGET_FILE:kernels_miopen_batchnorm>:$<TARGET_FILE:kernels_miopen_reduce>)
set(commands MIOPEN_ENABLE_LOGGING_CMD=1)
register_tests(${target} "${shared_tests}" .real real_miopen ${preload})
register_tests(${target} preloaded_test.cpp .real real_miopen
  "${preload};${commands};MIOPEN_ENABLE_LOGGING=1;KERNELS_LOG=1")
register_tests(${target} logged_test.cpp .real real_miopen ${commands})
