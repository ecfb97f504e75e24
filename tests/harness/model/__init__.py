"""An exhaustive check of the lease rule: every order of events within a bound, over the real `lease.py`.

`model.py` says what can happen, `search.py` tries it all, and `bounds.py` says how far.
"""
