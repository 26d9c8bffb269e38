"""Watch your agents live, catch them drifting, steer them back."""
