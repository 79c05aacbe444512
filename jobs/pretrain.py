#!/usr/bin/env python3
"""`kpce pretrain` for `ray job submit`, with the same arguments. See docs/pretraining.md."""

import sys

from kpce_ray.cli.app import main

if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
