# The wheel's compiled part: the binding, with its own copy of the library beside it.
cmake_minimum_required(VERSION 3.25)
project(libkernels LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
add_subdirectory(.. library EXCLUDE_FROM_ALL)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS native.cpp)
target_compile_features(_native PRIVATE cxx_std_20)
target_compile_definitions(_native PRIVATE KERNELS_PLATFORM_NAME="${KERNELS_PLATFORM}")
target_link_libraries(_native PRIVATE kernels::kernels)

set(libraries kernels)
if(KERNELS_PLATFORM STREQUAL host)
  list(APPEND libraries kernels_hip)
endif()
# A wheel has no links, so each versioned name would be a whole copy.
set_property(TARGET ${libraries} PROPERTY VERSION)
set_property(TARGET ${libraries} PROPERTY SOVERSION)
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS _native ${libraries} LIBRARY DESTINATION libkernels COMPONENT python)
