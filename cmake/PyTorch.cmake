# The targets `pytorch`, `pytorch_python` and `pybind11`, and PYTORCH_RELEASE.
#
# find_package(Torch) is not used, since for a CUDA build it demands a CUDA toolkit that Keel has no use for.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

set(KEEL_PYTORCH "" CACHE PATH "The folder of the package torch to build against; by default the installed one")

execute_process(
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/find_pytorch.py ${KEEL_PYTORCH}
  OUTPUT_VARIABLE found
  ERROR_VARIABLE complaint
  RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${complaint}")
endif()
list(GET found 0 folder)
list(GET found 1 PYTORCH_RELEASE)
message(STATUS "Building against PyTorch ${PYTORCH_RELEASE} in ${folder}")

# No run path is needed: the package imports torch first, which loads these libraries.
add_library(pytorch INTERFACE)
target_include_directories(pytorch SYSTEM INTERFACE ${folder}/include ${folder}/include/kineto)
target_compile_definitions(pytorch INTERFACE AT_PER_OPERATOR_HEADERS FMT_HEADER_ONLY USE_DISTRIBUTED USE_KINETO)
target_link_directories(pytorch INTERFACE ${folder}/lib)
target_link_libraries(pytorch INTERFACE torch_cpu c10)

# pybind11 comes with PyTorch's headers. Using that copy lets exceptions cross between the two modules.
add_library(pybind11 INTERFACE)
target_include_directories(pybind11 SYSTEM INTERFACE ${folder}/include)
target_link_libraries(pybind11 INTERFACE Python::Module)

add_library(pytorch_python INTERFACE)
target_link_libraries(pytorch_python INTERFACE pytorch torch_python pybind11)
