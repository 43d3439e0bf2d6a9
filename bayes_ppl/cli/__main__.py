"""Makes ``python -m bayes_ppl.cli`` the same as ``bayes-ppl``."""

from bayes_ppl.cli import main

raise SystemExit(main())
