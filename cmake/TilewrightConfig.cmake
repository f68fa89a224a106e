include(CMakeFindDependencyMacro)
find_dependency(fmt)
include(${CMAKE_CURRENT_LIST_DIR}/TilewrightTargets.cmake)

# The Halide that the compiler uses, for operators that are written in it.
if(NOT TARGET Tilewright::halide)
  get_target_property(tilewright_library Tilewright::compiler LOCATION)
  get_target_property(tilewright_headers Tilewright::compiler INTERFACE_INCLUDE_DIRECTORIES)
  get_filename_component(tilewright_libraries ${tilewright_library} DIRECTORY)
  add_library(Tilewright::halide SHARED IMPORTED)
  set_target_properties(Tilewright::halide PROPERTIES IMPORTED_LOCATION ${tilewright_libraries}/libHalide.so
                        INTERFACE_INCLUDE_DIRECTORIES ${tilewright_headers}/halide)
endif()
