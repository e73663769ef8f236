"""How far each of a star's abundances lies from what its other abundances predict."""
