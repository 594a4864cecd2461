import sys

from nipype_rsa.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
