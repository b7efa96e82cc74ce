# The libraries with a C ABI. Their sonames never change, so a program that was linked to one keeps
# running when libkernels.so, which only they load, gets a new soname.

# `symbols` is the pattern of what the library exports.
function(kernels_c_library name symbols)
  set(target kernels_${name})
  add_library(${target} SHARED)
  kernels_unity_sources(${target} ${name} ${ARGN})
  add_library(kernels::${name} ALIAS ${target})
  target_link_libraries(${target} PRIVATE kernels kernels_options)
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: ${symbols}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} SOVERSION 1
    INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} EXPORT kernels-targets)
endfunction()

kernels_c_library(c kernels_* src/c/api.cpp src/c/attributes.cpp)
target_include_directories(kernels_c PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

set(miopen_include ${PROJECT_SOURCE_DIR}/include/kernels/compat)
add_library(kernels_miopen_common OBJECT)
kernels_unity_sources(kernels_miopen_common miopen_common
  src/miopen/plans.cpp src/miopen/reduce.cpp src/miopen/translate.cpp)
target_include_directories(kernels_miopen_common PUBLIC ${miopen_include})
target_link_libraries(kernels_miopen_common PRIVATE kernels kernels_options kernels::hip)
set_target_properties(kernels_miopen_common PROPERTIES POSITION_INDEPENDENT_CODE ON)

kernels_c_library(miopen miopen* src/miopen/own_descriptors.cpp src/miopen/own_handles.cpp)
target_link_libraries(kernels_miopen PUBLIC kernels::hip PRIVATE kernels_miopen_common)
target_include_directories(kernels_miopen INTERFACE
  $<BUILD_INTERFACE:${miopen_include}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/kernels/compat>)

# Its users keep MIOpen's own header.
kernels_c_library(miopen_reduce miopen* src/miopen/borrowed.cpp)
target_link_libraries(kernels_miopen_reduce PRIVATE kernels_miopen_common kernels::hip ${CMAKE_DL_LIBS})
