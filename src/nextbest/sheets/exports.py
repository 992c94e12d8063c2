"""The tables that Optuna and Ax export."""

from nextbest.sheets.cells import CANCELLED, FAILED
from nextbest.sheets.columns import Column
from nextbest.sheets.tables import Table

# A trial that was stopped early has only an early reading, which cannot be compared with the others.
STOPPED = ("PRUNED", "EARLY_STOPPED")
STATES = {
    **dict.fromkeys(("COMPLETE", "COMPLETED", ""), None),
    **dict.fromkeys(("FAIL", "FAILED"), FAILED),
    **dict.fromkeys(("ABANDONED", "STALE", *STOPPED), CANCELLED),
    **dict.fromkeys(("RUNNING", "WAITING", "CANDIDATE", "STAGED"), "pending"),
}
AX_RECORDS = {
    "trial_index",
    "arm_name",
    "trial_status",
    "generation_node",
    "generation_method",
    "is_feasible",
}
AX_RECORDS |= {"status_reason", "fail_reason", "reason"}


def state_column(table: Table) -> Column | None:
    """The column in which one of those programs says how each trial ended."""
    named = (column for column in table.columns if column.name in ("state", "trial_status"))
    return next((column for column in named if column.levels and STATES.keys() >= set(column.cells)), None)


def from_optuna(table: Table) -> bool:
    return bool(state_column(table)) and any(name.startswith("params_") for name in table.header)


def from_ax(table: Table) -> bool:
    """Its metrics come first and then its parameters, with nothing to mark the border."""
    return {"arm_name", "trial_status"} <= set(table.header)


def own_records(table: Table) -> list[Column]:
    """The columns that the program is known to keep for other things than parameters."""
    if from_optuna(table):
        return [column for column in table.columns if not column.name.startswith("params_")]
    return [column for column in table.columns if column.name in AX_RECORDS] if from_ax(table) else []
