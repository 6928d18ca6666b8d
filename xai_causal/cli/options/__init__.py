"""One module per command, with `add_options(parser)`.

Every run imports all of them, so they import nothing but argparse, which keeps `--help` fast.
"""
