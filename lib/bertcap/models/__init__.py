"""The captioners, their encoders and the search that decodes them."""
