"""The names of the constructs that both an adapter and a report need to know."""

SLICE_ASSIGNMENT = "assigning an array to a slice"
INDEXING = "indexing"
STRING_COMPARISON = "comparing strings"
CONSTANT_FOLDING = "computing with constants while compiling"

# These belong to no line.
BOXING = "boxing the arguments and the result"
C_WRAPPER = "the wrapper for callers in C"
UFUNC_LOOP = "the ufunc's loop"
LINKING = "linking"
DISK_CACHE = "the compiler's cache"
