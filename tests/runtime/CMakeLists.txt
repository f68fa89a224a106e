add_library(runtime_test_kernels MODULE kernels.c)
add_library(fault_layer SHARED fault_layer.cpp)
target_include_directories(fault_layer PRIVATE $<TARGET_PROPERTY:tilewright_runtime,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(fault_layer PRIVATE -O0)
set_target_properties(fault_layer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_dependencies(runtime_test runtime_test_kernels)
target_link_libraries(runtime_test PRIVATE fault_layer)
target_compile_definitions(runtime_test PRIVATE TEST_KERNELS="$<TARGET_FILE:runtime_test_kernels>"
                           TEST_FAULT_LAYER="$<TARGET_FILE:fault_layer>")

# For the tests in Python.
add_executable(run_package run_package.c)
target_link_libraries(run_package PRIVATE tilewright-runtime)
add_executable(open_runtime open_runtime.c)
target_include_directories(open_runtime PRIVATE ${PROJECT_SOURCE_DIR})
foreach(stand_in android_loader pixel_opencl)
  add_library(${stand_in} MODULE ${stand_in}.c)
  set_target_properties(${stand_in} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()
