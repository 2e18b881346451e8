# find_package(Keel). `keel info --cmake-dir` prints the value for Keel_DIR.
#
#   Keel::headers       <keel/driver.h>, <keel/diopi.h> and <keel/diopi_operators.h>
#   Keel::aten          the bundled DIOPI library, which takes the runtime's functions from the program
#   Keel::check_driver  the conformance program

get_filename_component(_keel_package "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

if(NOT TARGET Keel::headers)
  add_library(Keel::headers INTERFACE IMPORTED)
  target_include_directories(Keel::headers INTERFACE "${_keel_package}/include")

  # The library is built for each release of PyTorch, and loads the one that is installed beside Keel.
  set(_keel_release "*")
  if(EXISTS "${_keel_package}/../torch/version.py")
    file(STRINGS "${_keel_package}/../torch/version.py" _keel_release REGEX "^__version__")
    string(REGEX MATCH "[0-9][^+'\"]*" _keel_release "${_keel_release}")
  endif()
  file(GLOB _keel_aten "${_keel_package}/torch-${_keel_release}/libkeel_kernels_aten.so")
  list(POP_BACK _keel_aten _keel_library)
  add_library(Keel::aten SHARED IMPORTED)
  set_target_properties(Keel::aten PROPERTIES IMPORTED_LOCATION "${_keel_library}")
  target_link_libraries(Keel::aten INTERFACE Keel::headers)

  add_executable(Keel::check_driver IMPORTED)
  set_target_properties(Keel::check_driver PROPERTIES IMPORTED_LOCATION "${_keel_package}/keel-check-driver")
endif()
