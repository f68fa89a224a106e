# An operator that is written in Halide, in a program built against the installed compiler.
#
#   cmake --install build --prefix PREFIX
#   cmake -S examples/halide_operator -B build-halide -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-halide
cmake_minimum_required(VERSION 3.28)
project(HalideOperator LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Tilewright 0.1 REQUIRED)
endif()

add_executable(blur blur.cpp)
target_link_libraries(blur PRIVATE Tilewright::compiler Tilewright::halide)
