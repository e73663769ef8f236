"""Do other stars, elements or assumptions give the same channels?"""

from decoded_app.figures.channels import patterns

FIGURES = (patterns,)
