find_package(nlohmann_json REQUIRED)
tilewright_layer(ops USES tilewright_core nlohmann_json::nlohmann_json)
