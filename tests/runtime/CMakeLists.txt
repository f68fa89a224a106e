add_library(runtime_test_kernels MODULE kernels.c)
add_dependencies(runtime_test runtime_test_kernels)
target_compile_definitions(runtime_test PRIVATE TEST_KERNELS="$<TARGET_FILE:runtime_test_kernels>")
