"""The `trapnet` command. A command's module is imported only when that command is needed."""

from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from trapnet.core.errors import TrapnetError

#: Each command is the attribute of its own name in this module of `trapnet.cli`.
_MODULES = {
    "demo": "serve",
    "up": "serve",
    "setup": "serve",
    "serve": "serve",
    "programme": "registry",
    "traps": "registry",
    "keys": "registry",
    "zones": "places",
    "sites": "places",
    "deployments": "places",
    "taxa": "places",
    "send": "send",
    "detections": "detections",
    "counts": "detections",
    "queue": "detections",
    "review": "detections",
    "abundance": "figures",
    "sex-ratio": "figures",
    "activity": "figures",
    "presence": "figures",
    "treatments": "figures",
    "collections": "collections",
    "alerts": "alerts",
    "import": "files",
    "export": "files",
    "classify": "classify",
    "train": "train",
    "evaluate": "train",
    "compare": "train",
    "models": "models",
    "reclassify": "models",
    "wings": "wings",
    "backup": "backup",
    "restore": "backup",
    "dead-letters": "dead_letters",
    "doctor": "doctor",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"trapnet.cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_") + "_" * iskeyword(cmd_name))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (TrapnetError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="trapnet")
def main() -> None:
    """An open platform for mosquito trap networks."""
