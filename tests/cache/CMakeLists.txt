paceline_test(cache paceline_cache)
