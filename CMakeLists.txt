cmake_minimum_required(VERSION 3.28)
project(Tilewright VERSION 0.1.0 LANGUAGES C CXX)

option(TILEWRIGHT_COMPILER "Build the compiler; without it only what ships in an app is built" ON)
option(TILEWRIGHT_TESTS "Build the tests and the examples" ON)

include(cmake/Settings.cmake)
include(cmake/Layers.cmake)

add_subdirectory(core)
add_subdirectory(ops)
add_subdirectory(runtime)

if(TILEWRIGHT_COMPILER)
  include(cmake/PythonPackages.cmake)
  add_subdirectory(ir)
  add_subdirectory(schedules)
  add_subdirectory(targets)
  add_subdirectory(relay_lite)
  if(TILEWRIGHT_TESTS)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()
