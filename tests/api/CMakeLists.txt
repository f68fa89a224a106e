target_link_libraries(api_test PRIVATE fault_layer)
target_compile_definitions(api_test PRIVATE TEST_FAULT_LAYER="$<TARGET_FILE:fault_layer>")
