paceline_test(engine paceline_engine)
