"""What repeated stimuli say of the true patterns, and of the scores that those would get."""
