"""LLVM intrinsics for the tree kernels."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

# numba's view of values that have no static Python type.
type Record = Any  # an element of a structured array, with its fields as attributes
type Bitset = Any  # an unsigned integer of fixed width

LANE_COUNT = 64  # elements per vector operation; LLVM splits it into the CPU's registers


def _generate_count_bits(_: Any, bits: Any) -> Any:
    """Generate the population count: the number of set bits."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, builder.ctpop(*arguments), bits, numba.int64)

    return numba.int64(bits), generate_code


def _generate_trailing_zeros(_: Any, bits: Any) -> Any:
    """Generate the index of the lowest set bit, which is the bit width if no bit is set."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = builder.cttz(*arguments, context.get_constant(numba.boolean, False))
        return context.cast(builder, index, bits, numba.uint64)

    return numba.uint64(bits), generate_code


def _generate_lane_comparison(_: Any, first: Any, second: Any, offset: Any) -> Any:
    """Generate the bitset of `first < second` over the unsigned lanes from `offset`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _get_lane_pointers(context, builder, signature, arguments)
        lanes = [builder.load(pointer, align=1) for pointer in pointers]
        return builder.bitcast(builder.icmp_unsigned("<", *lanes), ir.IntType(LANE_COUNT))

    return numba.int64(first, second, numba.intp), generate_code


def _generate_lane_minimums(_: Any, result: Any, first: Any, second: Any, offset: Any) -> Any:
    """Generate `result = minimum(first, second)` over the unsigned lanes from `offset`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result_pointer, *pointers = _get_lane_pointers(context, builder, signature, arguments)
        lanes = [builder.load(pointer, align=1) for pointer in pointers]
        minimums = builder.select(builder.icmp_unsigned("<", *lanes), *lanes)
        builder.store(minimums, result_pointer, align=1)
        return context.get_dummy_value()

    return numba.void(result, first, second, numba.intp), generate_code


def _generate_conditional_add(
    _: Any, totals: Any, patterns: Any, offset: Any, slots: Any, value: Any
) -> Any:
    """Generate `totals += value` over the lanes from `offset` whose pattern is within `slots`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _get_lane_pointers(context, builder, signature, arguments[:3])
        old_totals, lane_patterns = (builder.load(pointer, align=1) for pointer in pointers)
        other_slots = _broadcast_to_lanes(builder, builder.not_(arguments[3]))
        failures = builder.and_(lane_patterns, other_slots)
        is_within = builder.icmp_unsigned("==", failures, ir.Constant(failures.type, None))
        values = _broadcast_to_lanes(builder, arguments[4])
        addends = builder.select(is_within, values, ir.Constant(values.type, None))
        builder.store(builder.fadd(old_totals, addends), pointers[0], align=1)
        return context.get_dummy_value()

    return numba.void(totals, patterns, numba.intp, patterns.dtype, totals.dtype), generate_code


def _broadcast_to_lanes(builder: Any, scalar: Any) -> Any:
    vector = ir.Constant(ir.VectorType(scalar.type, LANE_COUNT), None)
    vector = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    zero_indices = ir.Constant(ir.VectorType(ir.IntType(32), LANE_COUNT), None)
    return builder.shuffle_vector(vector, vector, zero_indices)


def _get_lane_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return a vector pointer into each contiguous array. The last argument is the offset."""
    *arrays, offset = arguments
    pointers = []
    for array_type, array in zip(signature.args, arrays, strict=False):
        data = context.make_array(array_type)(context, builder, array).data
        vector_type = ir.VectorType(context.get_data_type(array_type.dtype), LANE_COUNT)
        pointers.append(builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer()))
    return pointers


add_to_matching_lanes: Any = intrinsic(_generate_conditional_add)
compare_lanes_less: Any = intrinsic(_generate_lane_comparison)
store_lane_minimums: Any = intrinsic(_generate_lane_minimums)
count_bits: Any = intrinsic(_generate_count_bits)
count_trailing_zeros: Any = intrinsic(_generate_trailing_zeros)
