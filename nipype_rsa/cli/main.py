"""The entry point: bad input and interrupts end with a message and a status, not a traceback."""

import shlex
import sys
from collections.abc import Sequence

from nipype_rsa.cli.parser import build_parser
from nipype_rsa.core.errors import OUT_OF_MEMORY, InputError


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else [str(word) for word in argv]
    arguments = build_parser().parse_args(argv)
    try:
        from nipype_rsa.cli import levels

        return getattr(levels, arguments.level)(arguments, shlex.join(["nipype-rsa", *argv]))
    except (InputError, OSError) as error:
        print(f"nipype-rsa: error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print(f"nipype-rsa: error: {OUT_OF_MEMORY}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("nipype-rsa: interrupted. The same command will go on from here.", file=sys.stderr)
        return 130
    except SystemExit as stop:
        print("nipype-rsa: terminated. The same command will go on from here.", file=sys.stderr)
        return int(stop.code or 1)
