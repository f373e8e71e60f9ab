"""The ``sb3-reinforce`` command."""

import argparse
import os
import sys
from typing import Any

import gymnasium as gym

from sb3_reinforce import __version__
from sb3_reinforce.support.passwords import without_passwords_of

ZOO_COMMANDS = {
    "train": "train a model, or search for its settings with -optimize",
    "enjoy": "watch a trained model",
    "record_video": "film a trained model",
    "plot_train": "plot the returns during training",
    "all_plots": "plot and tabulate evaluations",
    "plot_from_file": "plot what all_plots saved",
}
OUR_COMMANDS = {"tune": "find the best settings of each algorithm", "compare": "compare algorithms over several seeds"}
# The extra that brings what an error message misses.
EXTRAS = {
    "tensorboard": "tensorboard",
    "moviepy": "video",
    "box2d": "box2d",
    "mujoco": "mujoco",
    "opencv": "atari",
    "envpool": "envpool",
    "distributed": "cluster",
    "psycopg": "cluster",
}
# Packages that only one of the zoo's flags needs.
OPTIONAL_PACKAGES = {"optunahub", "cmaes"}


def main(argv: list[str] | None = None) -> int:
    """Run a command, and return the exit status: 1 if it failed, 130 after Ctrl-C."""
    argv = sys.argv[1:] if argv is None else argv
    commands = ZOO_COMMANDS | OUR_COMMANDS
    parser = argparse.ArgumentParser(
        prog="sb3-reinforce",
        usage="%(prog)s COMMAND [flags]",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        description="commands, each with its own --help:\n"
        + "\n".join(f"  {name:16}{text}" for name, text in commands.items()),
    )
    parser.add_argument("command", choices=commands, metavar="COMMAND")
    parser.add_argument("--version", action="version", version=__version__)
    command = parser.parse_args(argv[:1]).command
    sys.path.append(os.getcwd())  # so that --gym-packages finds a module here, as under ``python -m``
    try:
        if command in OUR_COMMANDS:
            return _run_experiment(command, argv[1:])
        from sb3_reinforce.zoo.commands import run_zoo_command

        run_zoo_command(command, argv[1:])
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        if command in OUR_COMMANDS:
            print("Finished runs are kept: the same command goes on.", file=sys.stderr)
        return 130
    except Exception as error:
        if os.environ.get("SB3_REINFORCE_TRACEBACK") or not _is_about_input(error):
            raise
        print(f"sb3-reinforce {command}: {without_passwords_of(argv, _one_line(error))}", file=sys.stderr)
        return 1
    return 0


def _is_about_input(error: Exception) -> bool:
    from optuna.exceptions import StorageInternalError
    from sqlalchemy.exc import SQLAlchemyError

    kinds = ValueError | AssertionError | OSError | ImportError | gym.error.Error | SQLAlchemyError | StorageInternalError
    return isinstance(error, kinds)


def _one_line(error: Exception) -> str:
    message = " ".join(str(error).split()) or repr(error)
    if isinstance(error, ImportError | gym.error.DependencyNotInstalled):
        for word, extra in EXTRAS.items():
            if word in f"{message} {error.__cause__}".lower():
                return f"{word} is missing. Install the {extra!r} extra: pip install '.[{extra}]' in sb3-reinforce's folder"
    if isinstance(error, ModuleNotFoundError) and error.name in OPTIONAL_PACKAGES:
        return f"{error.name} is missing. Install it: pip install {error.name}"
    return message


def _run_experiment(command: str, argv: list[str]) -> int:
    arguments = vars(_experiment_parser(command).parse_args(argv))

    import optuna

    from sb3_reinforce import experiments
    from sb3_reinforce.zoo.typed_text import parse_pairs

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if "env_kwargs" in arguments:
        arguments["env_kwargs"] = parse_pairs(arguments["env_kwargs"], "--env-kwargs")
    result = getattr(experiments, command)(**arguments)
    print(f"{result}\n\nResults are in {arguments['folder']}")
    for failure in result.failures:
        print(failure, file=sys.stderr)
    return 1 if result.failures else 0


def _experiment_parser(command: str) -> argparse.ArgumentParser:
    """A flag that is left out takes the default of the Python function."""
    parser = argparse.ArgumentParser(
        f"sb3-reinforce {command}", description=OUR_COMMANDS[command], argument_default=argparse.SUPPRESS
    )
    add: Any = parser.add_argument
    several = {"nargs": "+", "action": "extend"}
    add("--env", **several, required=True, help="registered envs")
    add("--algos", **several, required=True, help="zoo names, with optional overrides: ppo:defaults reinforce:gamma=0.98")
    add("-n", "--n-timesteps", type=whole_number, default=None, help="the step budget of each run")
    add("--seconds", type=float, help="a budget of training time, in place of -n")
    add("-f", "--folder", required=True, help="where the results go; the same command goes on from what is there")
    if command == "tune":
        add("--n-trials", type=whole_number, help="trials for each algorithm")
        add("--n-finalists", type=whole_number, help="how many of the best trials are run again")
        add("--seeds", type=whole_number, help="on how many fresh seeds")
        add("--sampler-seed", type=whole_number, help="the seed of the search")
        add("--storage", help="an Optuna URL, in place of FOLDER/study.db")
    else:
        add("--seeds", type=whole_number, help="how many seeds")
        add("--first-seed", type=whole_number, help="the first of them")
        add("--target", **several, type=float, help="the return to reach on each env, in place of its threshold")
        add("--tuned", metavar="FOLDER", help="use the winners that tune wrote there")
    add("--n-evaluations", type=whole_number, help="at how many points a run is scored")
    add("--eval-episodes", type=whole_number, help="episodes in each evaluation")
    add("--max-eval-steps", type=whole_number, help="where they are cut on an env with no time limit")
    add("--keep-models", action="store_true", help="save each run's final model under FOLDER/models, for enjoy")
    add("-tb", "--tensorboard-log", metavar="DIR", help="write each run's TensorBoard log there")
    add("--workers", type=whole_number, help="local processes")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, in place of local processes")
    add("--gym-packages", **several, metavar="MODULE", help="modules to import, which register envs")
    add("--env-kwargs", **several, metavar="KEY:VALUE", help="arguments for the env")
    add("--device", help="the torch device of every run")
    return parser


def whole_number(text: str) -> int:
    """Also reads ``1e5``."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))
