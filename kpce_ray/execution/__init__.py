"""Where work runs. Features ask an executor, which is either this process or Ray."""
