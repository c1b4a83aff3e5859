# The types of sample that the kernels read in place.

from libc.string cimport memcpy

ctypedef fused item:
    unsigned char
    float
    double


cdef inline item value_at(const char* address, item value) noexcept nogil:
    """Buffers from a network or after a header need not be aligned. `value` gives the type."""
    memcpy(&value, address, sizeof(item))
    return value
