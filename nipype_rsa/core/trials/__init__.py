"""From one run's BOLD data to trial estimates, or to a cleaned time series."""
