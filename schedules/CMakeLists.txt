tilewright_layer(schedules USES tilewright_ir)
target_precompile_headers(tilewright_schedules REUSE_FROM tilewright_ir)
target_compile_options(tilewright_schedules PRIVATE -O1)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS learned_costs.json)
file(READ learned_costs.json networks)
file(CONFIGURE OUTPUT learned_costs.inc CONTENT "R\"json(@networks@)json\"\n" @ONLY)
set_source_files_properties(learned_cost.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}
                            COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
