"""Many agents, viewers and controls at once, while things break. Nothing may be lost."""
