tilewright_layer(ops USES tilewright_core nlohmann_json::nlohmann_json)
tilewright_small(graph_json.cpp names.cpp te/operator_json.cpp te/schedule.cpp)
