import sys

from customop.cli import main

sys.exit(main())
