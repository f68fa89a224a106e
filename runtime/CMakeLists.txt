tilewright_layer(runtime USES tilewright_ops PRIVATE_USES ${CMAKE_DL_LIBS})
