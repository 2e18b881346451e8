# A folder's headers, reached through a directory that links to that folder alone. So a file can include only from its
# own layer and from those that it USES.
function(keel_view target scope name folder)
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${name} SYMBOLIC)
  target_include_directories(${target} ${scope} ${view})
endfunction()

function(keel_headers_of name folder)
  add_library(keel_${name} INTERFACE)
  keel_view(keel_${name} INTERFACE ${name} ${folder})
endfunction()

# A static library for one folder.
function(keel_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" "USES")
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(name STREQUAL targets)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*/*.cpp)
  endif()
  add_library(keel_${name} STATIC ${sources})
  keel_view(keel_${name} PUBLIC ${name} ${folder})
  target_link_libraries(keel_${name} PUBLIC ${layer_USES})
endfunction()

# One that knows PyTorch. They all share one precompiled header.
function(keel_torch_layer name folder)
  keel_layer(${name} ${folder} ${ARGN})
  if(name STREQUAL core)
    target_precompile_headers(keel_core PRIVATE ${folder}/pch.h)
  else()
    target_precompile_headers(keel_${name} REUSE_FROM keel_core)
  endif()
endfunction()

# A loadable driver, which sees the public headers and no layer that it does not link.
function(keel_driver name)
  file(GLOB sources CONFIGURE_DEPENDS src/drivers/${name}/*.cpp)
  add_library(keel_driver_${name} MODULE ${sources})
  target_link_libraries(keel_driver_${name} PRIVATE keel_headers Threads::Threads ${CMAKE_DL_LIBS})
endfunction()
