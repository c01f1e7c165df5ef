paceline_test(support paceline_base nlohmann_json::nlohmann_json)
