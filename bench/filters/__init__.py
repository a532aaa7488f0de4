"""The filters that peers.py can train and measure, a module each."""
