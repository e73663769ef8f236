"""The papers' figures: each is one function from some stars and options to a chart."""
