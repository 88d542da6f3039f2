"""What a matrix of scores, stage by task, says about forgetting."""

from collections.abc import Sequence
from statistics import fmean


def summarise_matrix(matrix: Sequence[Sequence[float | None]], learnt_at: Sequence[int]) -> dict[str, float | None]:
    """`learnt_at` is the row in which each task was trained on. A score is None where the task was not known yet.

    Forgetting and backward transfer are means over the tasks that were learnt before the last stage.
    """
    columns = [[row[task] or 0.0 for row in matrix[first:]] for task, first in enumerate(learnt_at)]
    earlier = [column for column in columns if len(column) > 1]
    return {
        "average": fmean(column[-1] for column in columns),
        "forgetting": fmean(max(column[:-1]) - column[-1] for column in earlier) if earlier else None,
        "backward_transfer": fmean(column[-1] - column[0] for column in earlier) if earlier else None,
    }
