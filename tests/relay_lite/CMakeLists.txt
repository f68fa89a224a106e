target_sources(relay_lite_test PRIVATE operator_cases.cpp compare.cpp)
