paceline_test(base paceline_base)
