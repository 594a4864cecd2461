"""A batch job of one node: ``python -m nipype_rsa.plugins.job NODE_FILE``."""

import sys
from pathlib import Path

from nipype.utils.filemanip import loadpkl

from nipype_rsa.io.files import write_text
from nipype_rsa.plugins.base import outcome_file, run_node


def main(node_file: Path) -> int:
    node, updatehash = loadpkl(node_file)
    failure = "".join(run_node(node, updatehash)["traceback"] or ())
    print(failure, file=sys.stderr)
    write_text(outcome_file(node_file), failure)
    return 1 if failure else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
