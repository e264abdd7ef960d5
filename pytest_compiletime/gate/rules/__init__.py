"""Stage 4: makes findings of what exceeds the user's limits.

Each rule is a module with a `check` function that returns findings. They run in this order:

- `work`: a kernel or build that both sides have, and that now costs more or less.
- `count`: compilations that only one side has.
- `totals`: growth that is spread too thinly for a finding of its own.
- `order`: makes a suspect of any such finding that another order of the tests could explain.
- `time`: the same work took longer. `margins` has its numbers.
- `tolerance`: lets pass what the policy excuses, such as growth within the net threshold.
- `first_call` and `imports`: what a library's user waits for in a fresh process.
- `cache`: a kernel that a second process could load from a disk cache, and now cannot.
- `autotune`: an autotuner that needs many more sessions.
- `helpers`: gives the finding of a compiler's own helper to the user's function.
- `budget`: the budgets in a test's marker.
- `spills`: a GPU kernel that starts to spill, or spills much more.

`compiletime ab` uses `interleaved` in place of `time`. All rules share `limits` and `findings`.
"""
