tilewright_layer(runtime USES tilewright_ops PRIVATE_USES ZLIB::ZLIB ${CMAKE_DL_LIBS})
tilewright_small(c_api.cpp descriptions.cpp device.cpp package*.cpp profiles.cpp requirements.cpp validation.cpp
                 litert/*.cpp opencl/loading.cpp opencl/program*.cpp variants/*.cpp)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profiles.json)
file(READ profiles.json profiles)
file(CONFIGURE OUTPUT shipped_profiles.inc CONTENT "R\"json(@profiles@)json\"\n" @ONLY)
set_source_files_properties(profiles.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
