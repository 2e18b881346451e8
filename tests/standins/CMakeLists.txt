# Built by the Python tests, against the installed package. Each folder that it makes can stand in LD_LIBRARY_PATH.
cmake_minimum_required(VERSION 3.24)
project(KeelStandIns LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra)

find_package(Keel REQUIRED)
find_package(Threads REQUIRED)

add_library(chip SHARED chip.cpp)
target_link_libraries(chip PUBLIC Threads::Threads)

function(stand_in source folder file)
  string(MAKE_C_IDENTIFIER ${folder}_${file} target)
  add_library(${target} MODULE ${source})
  target_link_libraries(${target} PRIVATE chip Keel::headers ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:-soname,${file})
  target_compile_definitions(${target} PRIVATE ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} PREFIX "" SUFFIX "" LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

stand_in(cuda.cpp new libcuda.so.1)
stand_in(acl.cpp new libacl_rt.so)
stand_in(shmem.cpp new libshmem.so)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/new)
file(CREATE_LINK libshmem.so ${PROJECT_BINARY_DIR}/new/libnvshmem_host.so.3 SYMBOLIC)

stand_in(cuda.cpp old libcuda.so.1 OLD)
stand_in(acl.cpp old libascendcl.so OLD)
stand_in(shmem.cpp older libshmem.so OLD)

stand_in("kernels.cpp;reference_limits.cpp" other kernels.so)
stand_in(unsafe_bridge.cpp other unsafe.so)
stand_in(faulty.c other faulty.so)

add_subdirectory(../../examples/driver example_driver)
add_subdirectory(../../examples/kernels example_kernels)
add_subdirectory(../../examples/diopi example_diopi)
