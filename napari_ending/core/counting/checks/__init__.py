"""Check this class: a person names a weighted sample of nuclei without seeing the model's calls.

`sample.py` draws it, `opinion.py` records what a model says of it, `members.py` weighs the answers,
and `evidence.py` turns those into precision, recall and a corrected count.
"""
