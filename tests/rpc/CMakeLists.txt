add_dependencies(rpc_test runtime_test_kernels tilewright-agent)
target_compile_definitions(rpc_test PRIVATE TEST_KERNELS="$<TARGET_FILE:runtime_test_kernels>"
                           TEST_AGENT="$<TARGET_FILE:tilewright-agent>")
