find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib libcrypto)
tilewright_layer(rpc USES tilewright_runtime PRIVATE_USES PkgConfig::httplib ${CMAKE_DL_LIBS})
tilewright_small(agent.cpp client.cpp worker.cpp)

add_executable(tilewright-agent main.cpp)
target_link_libraries(tilewright-agent PRIVATE tilewright_rpc CLI11::CLI11)
target_compile_definitions(tilewright-agent PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
# It only parses arguments, and compiles three times faster unoptimised.
target_compile_options(tilewright-agent PRIVATE -O0)
