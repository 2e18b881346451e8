cmake_minimum_required(VERSION 3.24)
project(ExampleKernels LANGUAGES C)

find_package(Keel REQUIRED)

# DIOPI's runtime functions stay undefined here. Keel provides them when it loads the library.
add_library(kernels MODULE kernels.c)
target_include_directories(kernels PRIVATE ../driver)
target_link_libraries(kernels PRIVATE Keel::headers)
