"""`compiletime init`: looks at a project, and writes its settings and its CI job.

`planning.py` asks the other modules and changes nothing. `writing.py` carries out its plan. None of the project's code
is run.
"""
