# A function declared to return `vectorised` returns nothing, and is compiled once per x86-64
# level. The loader picks the widest one that the CPU has, so one wheel runs everywhere.

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12 && !defined(__clang__)
    #define CSMAT_VECTORISED __attribute__((flatten, \
        target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) void
    #else
    #define CSMAT_VECTORISED void
    #endif
    #if defined(__GNUC__)
    #define CSMAT_PREFETCH(address) __builtin_prefetch(address, 0, 2)
    #else
    #define CSMAT_PREFETCH(address)
    #endif
    """
    ctypedef void vectorised "CSMAT_VECTORISED"
    void prefetch "CSMAT_PREFETCH"(const void* address) noexcept nogil
