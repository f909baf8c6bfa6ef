"""Each kind of score, written once for the metrics, a run and its export.

A model hands over a frozen `Scorer`. A `Query` of users or histories goes in, and the
best items or the scores of given pairs come out. Indices and histories are NumPy
arrays. Scores are arrays of the scorer's `Kernels`, and so may lie on a GPU. Nothing
here imports torch.
"""
