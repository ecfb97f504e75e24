"""How every object opens, closes, and follows a fork or another event loop. `states.py` has the rules."""
