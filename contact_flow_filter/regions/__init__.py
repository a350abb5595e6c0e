"""Named patches of the skin, as buttons, sliders and zones."""
