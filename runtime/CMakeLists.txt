tilewright_layer(runtime USES tilewright_ops PRIVATE_USES ZLIB::ZLIB ${CMAKE_DL_LIBS})
tilewright_small(c_api.cpp descriptions.cpp device.cpp package*.cpp profiles.cpp requirements.cpp validation.cpp
                 litert/*.cpp opencl/loading.cpp opencl/program*.cpp variants/*.cpp)

tilewright_embed(profiles.cpp shipped_profiles.inc profiles.json)
