"""`nextbest run`: tuning any program."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Annotated, Any

import typer

from nextbest import Study
from nextbest.cli.options import Fixed, StudyPath, assigned, context, with_storage
from nextbest.cli.output import compile_patterns
from nextbest.cli.program import Program, unused_names
from nextbest.cli.standing import show_advice, show_leaders, summarise
from nextbest.cli.terminal import say, show
from nextbest.front.briefing import Briefing
from nextbest.history.trials import ENDED
from nextbest.numerics.threads import threads_for
from nextbest.study.baseline import checked_baseline, runs_of
from nextbest.study.callbacks import Event
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput, NotReady
from nextbest.support.formatting import format_setting
from nextbest.support.signals import exiting_on


def run(
    path: StudyPath,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="With {name} where a parameter goes.")
    ],
    budget: Annotated[int | None, typer.Option(min=1, help="Trials in all, earlier runs included.")] = None,
    jobs: Annotated[int, typer.Option("-j", "--jobs", min=1, help="Programs to run at once.")] = 1,
    timeout: Annotated[float | None, typer.Option(help="Seconds after which a trial fails.")] = None,
    time_budget: Annotated[float | None, typer.Option(help="Seconds after which no trial starts.")] = None,
    cost_budget: Annotated[float | None, typer.Option(help="Total cost after which no trial starts.")] = None,
    pattern: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="Its group is the result. For several outcomes, NAME=REGEX each."),
    ] = None,
    fixed: Fixed = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="The setting to beat, in fresh runs at the end. Repeatable."),
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(min=2, help="How often to run both then, in every case.")
    ] = None,
) -> None:
    file = with_storage(path, "run")
    held = context(file, fixed)
    _check(file, command)
    if budget is None and time_budget is None and cost_budget is None:
        raise InvalidInput(
            "Say when to stop, with --budget TRIALS, --time-budget SECONDS or --cost-budget COST."
        )
    if timeout is not None and not timeout > 0:
        raise InvalidInput(f"--timeout must be a positive number of seconds, not {timeout:g}.")
    patterns = compile_patterns(pattern or [], file.outcomes)
    program = Program(command, file, patterns, path.with_suffix(".logs"), timeout)
    study = file.open(callbacks=partial(_announce, program))
    given, gain = (file.keys.baseline or {}) | assigned(file, baseline, "--baseline"), None
    setting = checked_baseline(given, file.space, study.goal, held) if given else None
    if rounds and setting is None:
        raise InvalidInput("--rounds is for the comparison with a baseline. Give --baseline too.")
    program.logs.mkdir(exist_ok=True)
    say(f"{summarise(study)} Logs go to {program.logs}.")
    try:
        # Left in reverse order: the programs end first, or their threads would be waited for.
        with (
            # Programs have their own sessions, so not even closing the terminal would reach them without us.
            exiting_on("SIGTERM", "SIGHUP", "SIGQUIT"),
            # A run on threads does not limit BLAS, which the function may be using. Programs are unaffected.
            threads_for(len(study.trials)),
            ThreadPoolExecutor(jobs) as threads,
            closing(program.processes),
        ):
            function = program.steps if file.keys.steps else program
            how: dict[str, Any] = {"workers": jobs, "executor": threads, "fixed": held, "pass_trial": True}
            if setting is not None and not study.trials:
                # Two runs that are the same show how noisy the program is.
                for first in runs_of(setting, study.space, study.goal)[:1] * 2:
                    study.add(first)
            batch, shared = max(jobs, 2) if file.keys.shared else 1, file.keys.shared
            limits: dict[str, Any] = {"time_budget": time_budget, "cost_budget": cost_budget}
            study.run(function, budget, batch=batch, shared=shared, **limits, **how)
            if not program.has_run:
                say(f"Nothing was run. {_why_not(study, budget, cost_budget)}", "yellow")
            if not any(trial.state == "done" for trial in study.trials):
                say(summarise(study))
                raise NotReady(f"No trial gave a result. See the logs in {program.logs}.")
            if setting is not None:
                say("Running the recommendation and the baseline afresh, to compare them.")
                gain = study.check_gain(function, setting, rounds=rounds, **how)
    except KeyboardInterrupt:
        say(f"Stopped. {summarise(study)} The same command goes on from here.", "yellow")
        raise
    say(summarise(study))
    if gain:
        show(f"\n{'Use this' if gain.is_shown else 'Keep the baseline'}", "bold")
        show(f"  {format_setting(gain.params if gain.is_shown else setting or {})}")
        show(str(gain))
    elif not study.goal.preference:
        show_advice(Briefing.of(study, held or {}))
        if not study.goal.has_scenarios:
            show_leaders(file, study, held)


def _check(file: StudyFile, command: list[str]) -> None:
    """Refuse what would waste every trial."""
    if not file.outcomes:
        raise InvalidInput(f"The goal of {file.path} measures nothing, so a program has nothing to report.")
    if "{" not in command[0] and not shutil.which(command[0]):
        raise InvalidInput(
            f"{command[0]!r} is not a program that can be run. Give its path, as in ./train.sh, and make it "
            "executable. No shell is used, so each argument is a word of its own."
        )
    if unused := unused_names(command, file.space.names):
        say(f"The command has no place for {unused}, so it must read NEXTBEST_PARAMS to get them.", "yellow")


def _why_not(study: Study, budget: int | None, cost_budget: float | None) -> str:
    """Why a run started no trial."""
    ended = sum(trial.state in ENDED for trial in study.trials)
    if budget is not None and ended >= budget:
        return f"--budget counts earlier trials too. For one more, give --budget {ended + 1}."
    if cost_budget is not None and study.spent >= cost_budget:
        return f"--cost-budget counts earlier trials too, and they cost {study.spent:g}."
    return "Every setting may have been tried. To repeat one, give --fixed for each parameter."


def _announce(program: Program, study: Study, event: Event) -> None:
    trial = event.trial
    if event.kind != "tell":
        return
    if trial.state == "done":
        say(f"Trial {trial.id}: {format_setting(trial.readings)}  with {format_setting(trial.params)}")
    elif trial.state == "stopped":
        reached = f"stopped at step {trial.curve.last_step}: {format_setting(trial.latest)}"
        say(f"Trial {trial.id} {reached}  with {format_setting(trial.params)}", "dim")
    elif trial.state == "failed":
        say(f"Trial {trial.id} failed with {format_setting(trial.params)}\n  {trial.error}", "yellow")
        log, lines = program.last_lines(trial)
        if lines:
            say("\n".join([f"  {log} ends:", *(f"  | {line}" for line in lines)]), "dim")
