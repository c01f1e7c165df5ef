paceline_test(batch paceline_batch)
