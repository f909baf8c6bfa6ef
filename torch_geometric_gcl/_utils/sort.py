from torch import Tensor


def sorted_keys(keys: Tensor) -> Tensor:
    """Sorts integers, and may do so in place. On the CPU, NumPy's vectorised sort
    takes a tenth of the time of torch's, which always makes the indices too."""
    if not keys.is_cpu:
        return keys.sort().values
    keys.numpy().sort()
    return keys
