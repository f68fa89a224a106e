# tilewright_layer(NAME USES targets... [PRIVATE_USES targets...])
#
# Makes the library tilewright_NAME from the sources of the current folder. A layer's headers are reachable
# only through a link in its own include folder, so including a layer that is not among USES fails to compile.
function(tilewright_layer name)
  cmake_parse_arguments(layer "" "" "USES;PRIVATE_USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${name} SYMBOLIC)
  if(sources)
    add_library(tilewright_${name} STATIC ${sources})
    target_include_directories(tilewright_${name} PUBLIC $<BUILD_INTERFACE:${include_root}>)
    target_link_libraries(tilewright_${name} PUBLIC ${layer_USES} PRIVATE ${layer_PRIVATE_USES})
  else()
    add_library(tilewright_${name} INTERFACE)
    target_include_directories(tilewright_${name} INTERFACE $<BUILD_INTERFACE:${include_root}>)
    target_link_libraries(tilewright_${name} INTERFACE ${layer_USES})
  endif()
endfunction()

# tilewright_small(patterns...)
#
# These sources of the current folder are optimised for size. They ship in apps, and take no part in a run.
function(tilewright_small)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  if(NOT TILEWRIGHT_FUZZ)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -Os)
  endif()
endfunction()

# tilewright_embed(SOURCE NAME files...)
#
# Lets SOURCE include NAME, which is a string literal with the text of the files.
function(tilewright_embed source name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(text "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} part)
    string(APPEND text "${part}\n")
  endforeach()
  file(CONFIGURE OUTPUT ${name} CONTENT "R\"text(@text@)text\"\n" @ONLY)
  set_source_files_properties(${source} PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
