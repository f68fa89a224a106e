find_package(benchmark REQUIRED)
add_executable(tilewright-benchmark main.cpp)
target_link_libraries(tilewright-benchmark PRIVATE tilewright_api benchmark::benchmark)

# scripts/mobile-compilers builds these against Mesa. This target is for the linters.
add_library(mobile_probes OBJECT EXCLUDE_FROM_ALL mobile/build_kernels.c mobile/redirect.c)
