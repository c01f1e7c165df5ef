paceline_test(decode paceline_decode)
