find_package(benchmark REQUIRED)
add_executable(tilewright-benchmark main.cpp)
target_link_libraries(tilewright-benchmark PRIVATE tilewright_api benchmark::benchmark)

add_executable(tilewright-costs costs/measure.cpp)
target_link_libraries(tilewright-costs PRIVATE tilewright_api)
target_compile_options(tilewright-costs PRIVATE -O0)

# scripts/mobile-compilers builds these against Mesa. This target is for the linters.
add_library(mobile_probes OBJECT EXCLUDE_FROM_ALL mobile/build_kernels.c mobile/redirect.c)
