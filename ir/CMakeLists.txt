tilewright_layer(ir USES tilewright_runtime)
