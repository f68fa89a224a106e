tilewright_layer(ir USES tilewright_runtime Halide::Halide)
target_precompile_headers(tilewright_ir PRIVATE <Halide.h>)
# This layer and the next two only assemble Halide's expression trees: optimising them harder buys nothing.
target_compile_options(tilewright_ir PRIVATE -O1)
# These go over every weight.
set_source_files_properties(weights.cpp narrow_constants.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O2)
