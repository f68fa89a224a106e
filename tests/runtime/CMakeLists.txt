add_library(runtime_test_kernels MODULE kernels.c)
add_dependencies(runtime_test runtime_test_kernels)
target_compile_definitions(runtime_test PRIVATE TEST_KERNELS="$<TARGET_FILE:runtime_test_kernels>")

# For the tests in Python.
add_library(fault_layer MODULE fault_layer.c)
set_target_properties(fault_layer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_executable(run_package run_package.c)
target_link_libraries(run_package PRIVATE tilewright-runtime)
