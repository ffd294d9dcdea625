"""The data sets, the methods that are compared, the scores and their report."""
