"""Where work runs. Features hand their work to an executor, which runs it in this process or on Ray."""
