"""The paper's metrics, and the networks behind them."""
