find_package(CLI11 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(yaml-cpp REQUIRED)
tilewright_layer(cli USES tilewright_api PRIVATE_USES CLI11::CLI11 OpenSSL::Crypto yaml-cpp)
target_compile_definitions(tilewright_cli PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
# Parsing arguments and printing take no time, and compile three times faster unoptimised.
target_compile_options(tilewright_cli PRIVATE -O0)

add_executable(tilewright main.cpp)
target_link_libraries(tilewright PRIVATE tilewright_cli)
add_dependencies(tilewright tilewright-agent)
