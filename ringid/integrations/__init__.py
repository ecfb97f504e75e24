"""One module for each framework. None is imported until an application names it."""
