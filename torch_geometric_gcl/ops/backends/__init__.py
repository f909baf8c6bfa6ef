"""The three implementations of the kernels.

`reference` defines what each function means; `cpp` and `triton` have the same
signatures. They trust their arguments: the public ops have checked them.
"""
