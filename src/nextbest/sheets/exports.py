"""The tables that other programs export: which columns are parameters, and how each trial ended."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nextbest.sheets.cells import CANCELLED, FAILED, Column

# A trial that was stopped early has only an early reading, which cannot be compared with the others.
STOPPED = ("PRUNED", "EARLY_STOPPED", "KILLED")
# What each state means here. With None, the results of the row decide.
STATES = {
    **dict.fromkeys(("COMPLETE", "COMPLETED", "FINISHED", ""), None),
    **dict.fromkeys(("FAIL", "FAILED", "CRASHED"), FAILED),
    **dict.fromkeys(("ABANDONED", "STALE", *STOPPED), CANCELLED),
    **dict.fromkeys(("RUNNING", "WAITING", "CANDIDATE", "STAGED", "SCHEDULED", "PENDING"), "pending"),
}
AX_RECORDS = r"trial_index|generation_(node|method)|is_feasible|(status_|fail_)?reason"


class Export(NamedTuple):
    """A program's table is known by its `state` column and its `marks`, which are other columns of its own.

    Some programs begin the name of every parameter with a `prefix`.
    """

    state: str | None
    marks: Sequence[str] = ()
    prefix: str = ""

    def is_parameter(self, column: Column) -> bool | None:
        """None if the table does not say."""
        if self.prefix:
            return column.name.startswith(self.prefix)
        is_ax_record = self.state == "trial_status" and re.fullmatch(AX_RECORDS, column.name)
        return False if is_ax_record or column.name in (self.state, *self.marks) else None


EXPORTS = (
    Export("state", prefix="params_"),  # Optuna
    Export("status", ["run_id"], "params."),  # MLflow's search_runs
    Export(None, ["mean_fit_time"], "param_"),  # scikit-learn's cv_results_
    Export("Status", ["Run ID", "Source Type"]),  # MLflow's page
    Export("State", ["Name", "Runtime"]),  # Weights & Biases' page
    Export("trial_status", ["arm_name"]),  # Ax
    Export("state"),  # Optuna, with its parameters renamed
)


def export_of(columns: Sequence[Column]) -> Export:
    """The form of a table with these `columns`. One that no program made says nothing of them."""
    named = {column.name: column for column in columns}

    def fits(export: Export) -> bool:
        states = named.get(export.state or "")
        has_states = states is not None and STATES.keys() >= {str(cell).upper() for cell in {*states.cells}}
        has_parameters = any(name.startswith(export.prefix) for name in named)
        return named.keys() >= {*export.marks} and has_parameters and (has_states or not export.state)

    return next(filter(fits, EXPORTS), Export(None))
