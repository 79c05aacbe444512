"""`python -m kpce_ray` is `kpce`."""

from kpce_ray.cli.app import main

main()
