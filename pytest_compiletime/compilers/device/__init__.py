"""The device of a dry run: a stand-in for NVIDIA's driver, and a tally of what the running test has asked of it."""
