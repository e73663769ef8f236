"""One visitor's choices, their history and their saved form. Imports no figure and no Panel."""
