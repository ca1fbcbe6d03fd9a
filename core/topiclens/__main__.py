import sys

from topiclens.cli import main

sys.exit(main())
