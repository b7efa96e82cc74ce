# A relocatable package: nothing installed names the prefix.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kernels)

set_target_properties(kernels PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kernels kernels_hip EXPORT kernels-targets)
install(DIRECTORY include/kernels TYPE INCLUDE)
if(KERNELS_PLATFORM STREQUAL amd)
  install(FILES cmake/find-hip.cmake cmake/find-rocm.cmake DESTINATION ${package_dir})
else()
  install(DIRECTORY kernels/platform/${KERNELS_PLATFORM}/include/
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kernels/${KERNELS_PLATFORM})
endif()

if(KERNELS_BUILD_TOOLS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(kernels-driver kernels-benchmarks PROPERTIES
    INSTALL_RPATH $ORIGIN/${bin_to_lib} INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS kernels-driver kernels-benchmarks)
endif()

install(EXPORT kernels-targets NAMESPACE kernels:: DESTINATION ${package_dir})
configure_file(cmake/kernels-config.cmake.in kernels-config.cmake @ONLY)
write_basic_package_version_file(kernels-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/kernels-config.cmake
  ${PROJECT_BINARY_DIR}/kernels-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library kernels kernels_c)
  string(REPLACE _ - package ${library})
  configure_file(cmake/kernels.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
install(FILES LICENSE TYPE DOC)
