"""Every sentence, table and page that describes a run or a verdict. It gives no verdict.

`facts.py` and `wording.py` hold the sentences that all formats share, so that they cannot disagree. `formats.py` lists
the formats that can be written to a file.
"""
