cmake_minimum_required(VERSION 3.24)
project(DiopiExample LANGUAGES C)

find_package(Keel REQUIRED)

add_library(minimal_runtime SHARED runtime.c)
target_link_libraries(minimal_runtime PUBLIC Keel::headers)

add_executable(multiply multiply.c)
target_link_libraries(multiply PRIVATE Keel::aten minimal_runtime)
