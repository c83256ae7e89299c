import sys

from interpose.cli.main import main

sys.exit(main())
