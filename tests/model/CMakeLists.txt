paceline_test(model paceline_model)
