paceline_test(draft paceline_draft)
