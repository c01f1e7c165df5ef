paceline_test(server paceline_server)
