# Programs that use all of the public API, as a user's project would. Every release must build and
# pass them, so they only grow: no line of theirs is changed or removed.
cmake_minimum_required(VERSION 3.25)
project(kernels_compatibility LANGUAGES C CXX)
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

find_package(kernels REQUIRED)
enable_testing()

add_executable(cpp_api functions.cpp types.cpp)
target_link_libraries(cpp_api PRIVATE kernels::kernels kernels::hip)
add_test(NAME cpp_api COMMAND cpp_api)

add_executable(c_api c_api.c)
target_link_libraries(c_api PRIVATE kernels::c kernels::miopen)
add_test(NAME c_api COMMAND c_api)
