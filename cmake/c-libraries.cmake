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

# The MIOpen libraries are put together from these parts.
set(miopen_include ${PROJECT_SOURCE_DIR}/include/kernels/compat)
function(kernels_miopen_part name)
  set(target kernels_miopen_${name}_objects)
  list(TRANSFORM ARGN PREPEND src/miopen/)
  add_library(${target} OBJECT)
  kernels_unity_sources(${target} miopen_${name} ${ARGN})
  target_include_directories(${target} PUBLIC ${miopen_include})
  target_link_libraries(${target} PRIVATE kernels kernels_options kernels::hip)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()
kernels_miopen_part(reduce reduce/api.cpp reduce/plans.cpp reduce/translate.cpp)
kernels_miopen_part(batchnorm
  batchnorm/api.cpp batchnorm/run.cpp batchnorm/scratch.cpp batchnorm/translate.cpp)
kernels_miopen_part(own own_descriptors.cpp own_handles.cpp)
kernels_miopen_part(borrowed borrowed.cpp)
set(kernels_miopen_objects
  kernels_miopen_own_objects kernels_miopen_reduce_objects kernels_miopen_batchnorm_objects)

kernels_c_library(miopen miopen*)
target_link_libraries(kernels_miopen PUBLIC kernels::hip PRIVATE ${kernels_miopen_objects})
target_include_directories(kernels_miopen INTERFACE
  $<BUILD_INTERFACE:${miopen_include}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/kernels/compat>)

# The users of these two keep MIOpen's own header.
kernels_c_library(miopen_reduce miopen*)
kernels_c_library(miopen_batchnorm miopen* src/miopen/batchnorm/borrowed_handles.cpp)
foreach(part reduce batchnorm)
  target_link_libraries(kernels_miopen_${part} PRIVATE
    kernels_miopen_${part}_objects kernels_miopen_borrowed_objects kernels::hip ${CMAKE_DL_LIBS})
endforeach()
