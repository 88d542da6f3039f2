"""Other ways to train a tagger. To add one, write a file with a `Recipe`, and give it a line in `RECIPES`."""

from ner.methods import folds
from ner.methods.continual import recipe as continual
from ner.methods.noisy import recipe as noisy
from ner.methods.teacher import recipe as teacher
from ner.methods.teacher import terms
from ner.runs.task import Recipe

# The first that applies to a config trains it, and refuses the keys of the others.
RECIPES: dict[str, Recipe] = {
    "continual": continual.RECIPE,
    "terms": terms.RECIPE,
    "teacher": teacher.RECIPE,
    "noisy": noisy.RECIPE,
    "folds": folds.RECIPE,
}
