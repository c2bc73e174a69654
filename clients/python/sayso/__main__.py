"""The `sayso` command. A server's subcommand is handed over before anything heavy is imported."""

import os
import sys
from importlib import import_module

# Subcommand: the module and the function that parse its flags and run it, and its line in --help.
HANDED_OVER = {
    "serve": ("sayso.commands.serve", "main", "Run a gateway and a supervised backend."),
    "gateway": ("sayso_gateway.cli", "main", "Run the HTTP gateway in front of running backends."),
    "backend": ("sayso_backend.cli", "backend", "Run a gRPC backend."),
    "models": ("sayso_backend.cli", "models", "List the installed and recommended models."),
    "pull": ("sayso_backend.cli", "pull", "Download models ahead of their first use."),
    "remove": ("sayso_backend.cli", "remove", "Delete downloaded models."),
    "verify": ("sayso_backend.cli", "verify", "Check the models' files for damage."),
    "convert": ("sayso_backend.cli", "convert", "Convert a checkpoint to GGUF."),
    "doctor": ("sayso_backend.cli", "doctor", "Show the devices, and how ggml was built."),
}
SERVERS = ("serve", "gateway", "backend")
_CLOSED_PIPE = 141  # what a shell reports of a program that SIGPIPE ended


def hand_over(name: str, argv: list[str]) -> int:
    from sayso.commands.variables import refuse_unknown_keys, warn_of_unknown_variables
    from sayso_common.errors import StartupError

    try:
        refuse_unknown_keys(argv)
    except StartupError as error:
        print(f"sayso {name}: {error}", file=sys.stderr)
        return 2
    if name in SERVERS:
        warn_of_unknown_variables(name)
        # Turn detection is small work, after which numpy's threads would spin on the worker's cores.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    module, function, _ = HANDED_OVER[name]
    try:
        return int(getattr(import_module(module), function)(argv))
    except KeyboardInterrupt:
        return 130


def main() -> None:
    try:
        try:
            _run()
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python flushes again as it exits
        sys.exit(_CLOSED_PIPE)


def _run() -> None:
    if len(sys.argv) > 1 and sys.argv[1] in HANDED_OVER:
        sys.exit(hand_over(sys.argv[1], sys.argv[2:]))

    from sayso.commands.app import run

    run({name: summary for name, (_, _, summary) in HANDED_OVER.items()})


if __name__ == "__main__":
    main()
