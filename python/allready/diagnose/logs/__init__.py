"""`allready explain`: finding the root cause in a log."""
