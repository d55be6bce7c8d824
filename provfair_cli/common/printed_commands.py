"""What the shell commands in a result need, to run as they are printed."""

from provfair.core.errors import OptionError
from provfair_cli.common import config


def config_suffix() -> str:
    """A printed command lists every option that it needs, so it must ignore any configuration file."""
    try:
        file, _ = config.load(None)
    except OptionError:
        return " --config none"
    return " --config none" if file else ""
