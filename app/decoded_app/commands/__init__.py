"""One module for each subcommand: its docstring is its help, `declare` its options, `run` its job.

Each imports the library inside `run`, so that all start quickly.
"""
