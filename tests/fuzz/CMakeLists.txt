# The fuzzers run from the `fuzz` preset. Other builds know them only so that they are linted.
foreach(name IN ITEMS request template gguf grammar safetensors tokenizer)
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE paceline_text nlohmann_json::nlohmann_json)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()

# Only the parsers, since to link their rooms would take an instrumented build of every kernel.
if(PACELINE_SANITIZE MATCHES "fuzzer")
  set(parsers anthropic_request call chat_request constraint field foreign_fields json option_fields
    request responses_request tools turn_fields)
  list(TRANSFORM parsers REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/openai/\\0.cpp")
  target_sources(request_fuzzer PRIVATE ${parsers} "${PROJECT_SOURCE_DIR}/src/chat/markers.cpp"
    "${PROJECT_SOURCE_DIR}/src/decode/rules.cpp")
endif()
target_include_directories(request_fuzzer PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(request_fuzzer PRIVATE paceline_options)
target_link_libraries(gguf_fuzzer PRIVATE paceline_families)
target_link_libraries(grammar_fuzzer PRIVATE paceline_grammar)
target_include_directories(grammar_fuzzer PRIVATE "${PROJECT_SOURCE_DIR}/tests")
