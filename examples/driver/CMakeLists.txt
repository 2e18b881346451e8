cmake_minimum_required(VERSION 3.24)
project(ExampleDriver LANGUAGES C)

find_package(Keel REQUIRED)
find_package(Threads REQUIRED)

add_library(example MODULE example.c)
target_link_libraries(example PRIVATE Keel::headers Threads::Threads)
