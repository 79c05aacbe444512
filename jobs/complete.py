#!/usr/bin/env python3
"""`kpce complete` for `ray job submit`, with the same arguments. See docs/cluster.md."""

import sys

from kpce_ray.cli.app import main

if __name__ == "__main__":
    main(["complete", *sys.argv[1:]])
