"""Runs `lanefold` as a user would."""

import json
import os
import subprocess

SECONDS = 120  # so that a hang fails


class Program:
    def __init__(self, bin_dir, device="cpu"):
        self.path = bin_dir / "lanefold"
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("LANEFOLD_", "NO_COLOR"))}
        self.environment = kept | {"LANEFOLD_DEVICE": device, "LANEFOLD_CACHE_DIR": os.environ["LANEFOLD_CACHE_DIR"]}

    def __call__(self, *arguments, piped=b"", code=0, **variables):
        command = [self.path, *map(str, arguments)]
        done = subprocess.run(
            command, input=piped, capture_output=True, env=self.environment | variables, timeout=SECONDS
        )
        assert done.returncode == code, done.stderr.decode(errors="replace")
        return done.stdout.decode(), done.stderr.decode(errors="replace")

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options)[0])

    def refusal(self, *arguments, code=1, **options):
        """The one error line, which comes last, with nothing on stdout."""
        out, err = self(*arguments, code=code, **options)
        assert out == ""
        assert [line for line in err.splitlines() if line.startswith("error: ")] == err.splitlines()[-1:] != []
        return err.splitlines()[-1]
