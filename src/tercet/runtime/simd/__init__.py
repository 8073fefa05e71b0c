"""The one SIMD vocabulary, for use inside kernels: `from tercet.runtime import simd`.

A vector has a dtype and a lane count, which is a literal or a module-level integer. Operators work
lane by lane and keep the dtype; a number beside a vector is cast to it; comparisons give masks.
Nothing names an instruction set: LLVM splits each vector into what the CPU has.
"""

from tercet.runtime.simd.decay import decay
from tercet.runtime.simd.lanes import (
    concatenate,
    count_true,
    interleave,
    iota,
    lane,
    like,
    mask_bits,
    max_lanes,
    min_lanes,
    prefix_sum,
    select,
    splat,
    sum_lanes,
    take_lanes,
    with_lane,
)
from tercet.runtime.simd.maths import (
    absolute,
    convert,
    exp,
    floor,
    log,
    maximum,
    minimum,
    multiply_add,
    popcount,
    reinterpret,
    rint,
    sqrt,
    trailing_zeros,
)
from tercet.runtime.simd.memory import (
    array_at,
    load,
    load_acquire,
    load_as,
    load_first,
    prefetch,
    store,
    store_first,
    store_release,
)
from tercet.runtime.simd.pairs import multiply_pairs
from tercet.runtime.simd.shuffles import look_up, pick
