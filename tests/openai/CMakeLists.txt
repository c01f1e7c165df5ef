paceline_test(openai paceline_openai)
