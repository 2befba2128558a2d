import sys

from miaudit.cli.main import main

sys.exit(main())
