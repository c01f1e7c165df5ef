paceline_test(cli paceline_cli)
