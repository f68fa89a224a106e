# Compiles a model while building, and embeds it in a program that links the runtime alone.
#
#   cmake --install build --prefix PREFIX
#   cmake -S examples/embed -B build-embed -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-embed
cmake_minimum_required(VERSION 3.25)
project(Embed LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Tilewright 0.1 REQUIRED)
endif()

add_executable(make_package make_package.cpp)
target_link_libraries(make_package PRIVATE Tilewright::compiler)

set(package ${CMAKE_CURRENT_BINARY_DIR}/model.twp)
add_custom_command(OUTPUT ${package} COMMAND make_package ${package} DEPENDS make_package)

add_executable(app app.cpp)
target_link_libraries(app PRIVATE Tilewright::runtime)
target_compile_definitions(app PRIVATE PACKAGE_FILE="${package}")
set_source_files_properties(app.cpp PROPERTIES OBJECT_DEPENDS ${package})
