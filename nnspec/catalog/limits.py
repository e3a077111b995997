"""How large a spec may be. Anything past these is refused before it costs time or memory."""

FILE_BYTES = 4_000_000
VALUES = 200_000  # after aliases and variables are expanded
NESTING = 64  # of YAML collections, and of variables that use variables
BLOCK_NESTING = 32
EXTENDED_FILES = 64
EXPRESSION_CHARACTERS = 500
NUMBER = 2**63 - 1  # at every step of an expression
LAYERS = 20_000  # after blocks and repeats are expanded
AXES = 8
SIZE = 2**31 - 1  # of an integer argument, and of one row's values at any layer
PARAMETERS = 10_000_000_000
TRIALS = 10_000  # of a sweep
