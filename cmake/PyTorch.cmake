# The targets `pytorch`, `pytorch_python` and `pybind11`, and PYTORCH_VERSION, for the PyTorch that is installed.
#
# find_package(Torch) is not used, since for a CUDA build it demands a CUDA toolkit that Keel has no use for.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# This finds the package without importing it, which would take seconds.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c [[
import importlib.util, runpy
folder = importlib.util.find_spec("torch").submodule_search_locations[0]
print(folder, runpy.run_path(folder + "/version.py")["__version__"], sep=";", end="")
]]
  OUTPUT_VARIABLE found
  RESULT_VARIABLE status
  ERROR_QUIET)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "Keel is built against the installed PyTorch, but ${Python_EXECUTABLE} has none.")
endif()
list(GET found 0 folder)
list(GET found 1 PYTORCH_VERSION)
if(NOT PYTORCH_VERSION MATCHES "^2\\.1[1-5]\\.")
  message(FATAL_ERROR "Keel supports PyTorch 2.11 to 2.15, but ${PYTORCH_VERSION} is installed.")
endif()
message(STATUS "Building against PyTorch ${PYTORCH_VERSION}")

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
