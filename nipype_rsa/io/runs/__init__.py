"""All about one run but its image: events, confounds and timing."""
