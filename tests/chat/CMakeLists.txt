paceline_test(chat paceline_chat paceline_grammar)
target_compile_definitions(chat_test PRIVATE PACELINE_SOURCES="${PROJECT_SOURCE_DIR}")
