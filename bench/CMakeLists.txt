find_package(benchmark REQUIRED)
add_executable(tilewright-benchmark main.cpp)
target_link_libraries(tilewright-benchmark PRIVATE tilewright_api benchmark::benchmark)
