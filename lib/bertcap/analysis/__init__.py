"""A study's results as tables, intervals, verdicts and plans. Nothing here imports matplotlib."""
