"""What a run amounts to: its moments, its touches and its blind spells."""
