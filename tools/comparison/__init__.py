"""What tools/compare runs: suites of targets, and the measurements behind them."""
