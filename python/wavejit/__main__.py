"""The `wavejit` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python has changed these, and a program under `wavejit exec` would inherit the change.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(signal, "SIGXFSZ"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)

    restart = [sys.executable, "-m", "wavejit"]
    sys.exit(_native.run_command(["wavejit", *sys.argv[1:]], restart))


if __name__ == "__main__":
    main()
