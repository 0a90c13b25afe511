"""The Flex Templates' entry point. A template can pass only named options."""

import argparse

from deepsift.pipelines.cli import main
from deepsift.pipelines.private_names import unknown_beam_options

if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--input")
    parser.add_argument("--thorough", choices=["true", "false"])
    ours = ["subscription", "output", "models", "triton", "notify"]
    for name in ours:
        parser.add_argument(f"--{name}")
    given, rest = parser.parse_known_args()
    command = ["watch"] if given.subscription else ["scan", *filter(None, [given.input]), "--deferred"]
    command += [f"--{name}={value}" for name in ours if (value := getattr(given, name))]
    command += ["--thorough"] * (given.thorough == "true")
    # The service may add options that this release of Beam does not know.
    unknown = unknown_beam_options(rest)
    raise SystemExit(main([*command, "--verbose", *(flag for flag in rest if flag not in unknown)]))
