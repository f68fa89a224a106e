tilewright_layer(runtime USES tilewright_ops PRIVATE_USES ${CMAKE_DL_LIBS})

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profiles.json)
file(READ profiles.json profiles)
file(CONFIGURE OUTPUT shipped_profiles.inc CONTENT "R\"json(@profiles@)json\"\n" @ONLY)
set_source_files_properties(profiles.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
