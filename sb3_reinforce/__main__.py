"""``python -m sb3_reinforce`` is the ``sb3-reinforce`` command."""

from sb3_reinforce.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
