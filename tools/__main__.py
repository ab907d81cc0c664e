"""`python -m tflower.tools` is the `tflower` command."""

import sys

from tflower.tools.main import main

sys.exit(main())
