"""Makes `python -m kpce_ray` do the same as the `kpce` command."""

from kpce_ray.cli.app import main

main()
