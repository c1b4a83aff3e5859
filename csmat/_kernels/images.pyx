"""Filters on image patches, fused with their pooling over a grid.

No response outlives the strip of rows being pooled.
"""

import numpy as np

from libc.math cimport sqrtf
from libc.string cimport memset

from ._blas cimport gemm
from ._simd cimport vectorised

cdef enum:
    STRIP = 256  # patches in one product: enough for GEMM, and few enough for the second cache


cdef vectorised normalised_patches(
    const float* image, const Py_ssize_t* offsets, Py_ssize_t size, Py_ssize_t count, float floor,
    float* patches, float* means, float* gains,
) noexcept nogil:
    """`count` consecutive patches as (size, count), less their means, and 1 / their spreads."""
    cdef Py_ssize_t entry, j
    cdef const float* pixels
    cdef float share = <float>1 / size, value
    memset(means, 0, count * sizeof(float))
    memset(gains, 0, count * sizeof(float))
    for entry in range(size):
        pixels = image + offsets[entry]
        for j in range(count):
            means[j] += share * pixels[j]
    for entry in range(size):
        pixels = image + offsets[entry]
        for j in range(count):
            value = pixels[j] - means[j]
            patches[entry * count + j] = value
            gains[j] += share * value * value
    for j in range(count):
        gains[j] = <float>1 / sqrtf(gains[j] + floor)


cdef vectorised add_rectified(
    const float* responses, const float* gains, Py_ssize_t count, Py_ssize_t n_filters,
    float threshold, float share, float* cell,
) noexcept nogil:
    cdef Py_ssize_t j, f
    cdef float response, gain
    threshold *= share
    for j in range(count):
        gain = gains[j] * share
        for f in range(n_filters):
            response = gain * responses[j * n_filters + f]
            cell[f] += max(response - threshold, <float>0)
            cell[n_filters + f] += max(-response - threshold, <float>0)


def pool_images(
    const float[:, :, :, ::1] images, const float[:, :, :, ::1] filters,
    const int[::1] row_edges, const int[::1] column_edges, float floor, float threshold,
):
    """The mean excess over `threshold` of the responses and their negatives, in each cell.

    `images` is (n, channels, rows, columns) and `filters` (channels, side, side, F). A filter meets
    each patch less its mean, over sqrt(variance + floor). The edges cut the patches' positions into
    cells. Returns (n, cells down, cells across, 2 F).
    """
    cdef Py_ssize_t side = filters.shape[1], n_filters = filters.shape[3], width = images.shape[3]
    cdef Py_ssize_t rows = images.shape[2] - side + 1, columns = width - side + 1
    cdef Py_ssize_t i, a, b, row, top, bottom, count, first, left, right
    fits = filters.shape[0] == images.shape[1] and filters.shape[2] == side and filters.size > 0
    for edges, end in (np.asarray(row_edges), rows), (np.asarray(column_edges), columns):
        fits = fits and len(edges) > 1 and edges[0] == 0 and edges[len(edges) - 1] == end
        fits = fits and (edges[1:] > edges[:len(edges) - 1]).all()
    if not fits:
        raise ValueError("the image filters do not match the samples")
    places = np.arange(images.shape[1] * images.shape[2] * width, dtype=np.intp)
    cdef Py_ssize_t[::1] offsets = places.reshape(images.shape[1], -1, width)[
        :, :side, :side
    ].flatten()
    cdef int[::1] cell_rows = np.searchsorted(row_edges[1:], np.arange(rows), "right").astype("i")
    cdef Py_ssize_t size = offsets.shape[0], strip = max(STRIP // width, 1)
    result = np.zeros(
        (images.shape[0], len(row_edges) - 1, len(column_edges) - 1, 2 * n_filters), np.float32
    )
    cdef float[:, :, :, ::1] out = result
    cdef float[::1] patches = np.empty(size * strip * width, np.float32)
    cdef float[:, ::1] responses = np.empty((strip * width, n_filters), np.float32)
    cdef float[:, ::1] work = np.empty((2, strip * width), np.float32)
    with nogil:
        for i in range(images.shape[0]):
            top = 0
            while top < rows:
                # Patches that wrap round a row's end are computed too, which keeps the loops flat.
                bottom = min(top + strip, rows)
                count = (bottom - top - 1) * width + columns
                normalised_patches(&images[i, 0, top, 0], &offsets[0], size, count, floor,
                                   &patches[0], &work[0, 0], &work[1, 0])
                gemm(True, False, count, n_filters, size, &patches[0], count,
                     &filters[0, 0, 0, 0], n_filters, <float>0, &responses[0, 0], n_filters)
                for row in range(top, bottom):
                    a, first = cell_rows[row], (row - top) * width
                    for b in range(out.shape[2]):
                        left, right = column_edges[b], column_edges[b + 1]
                        add_rectified(
                            &responses[first + left, 0], &work[1, first + left], right - left,
                            n_filters, threshold,
                            <float>1 / ((right - left) * (row_edges[a + 1] - row_edges[a])),
                            &out[i, a, b, 0],
                        )
                top = bottom
    return result


cdef vectorised root_of_mean(
    const float* corner, Py_ssize_t count, Py_ssize_t row_step, Py_ssize_t size, float* out,
) noexcept nogil:
    """Over a square of count x count cells."""
    cdef Py_ssize_t a, b, j
    cdef float share = <float>1 / (count * count)
    memset(out, 0, size * sizeof(float))
    for a in range(count):
        for b in range(count):
            for j in range(size):
                out[j] += corner[a * row_step + b * size + j]
    for j in range(size):
        out[j] = sqrtf(out[j] * share)


cdef vectorised add_mirror(
    const float* cell, const float* opposite, Py_ssize_t pairs, float* out,
) noexcept nogil:
    """Each first filter of a pair here, averaged with its mirror image in the opposite cell."""
    cdef Py_ssize_t sign, j
    for sign in range(2):
        for j in range(pairs):
            out[sign * pairs + j] = <float>0.5 * (
                cell[2 * sign * pairs + j] + opposite[(2 * sign + 1) * pairs + j]
            )


cdef vectorised normalise(
    const float* cell, Py_ssize_t size, float softness, float* out,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef float energy = 0, gain
    for j in range(size):
        energy += cell[j] * cell[j]
    gain = <float>1 / sqrtf(energy / size + softness)
    for j in range(size):
        out[j] = cell[j] * gain


def describe_cells(
    const float[:, :, :, ::1] means, Py_ssize_t cells, bint mirrored, float softness,
):
    """Features on a coarser grid of `pool_images`: roots of means, of about unit size in each cell.

    The second half of the filters must mirror the first. `mirrored` then averages an image's roots
    with those of its mirror image, which leaves half as many.
    """
    cdef Py_ssize_t fine = means.shape[1], size = means.shape[3], i, a, b
    if cells < 1 or fine % cells or means.shape[2] != fine or size % 4 or not means.size:
        raise ValueError("the grid does not match the cells")
    cdef Py_ssize_t count = fine // cells, width = size // 2 if mirrored else size
    result = np.empty((means.shape[0], cells, cells, width), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef float[:, ::1] roots = np.empty((cells + 1, size), np.float32)
    with nogil:
        for i in range(means.shape[0]):
            for a in range(cells):
                for b in range(cells):
                    root_of_mean(&means[i, a * count, b * count, 0], count, fine * size, size,
                                 &roots[b, 0])
                for b in range(cells):
                    if mirrored:
                        add_mirror(&roots[b, 0], &roots[cells - 1 - b, 0], size // 4,
                                   &roots[cells, 0])
                    normalise(&roots[cells if mirrored else b, 0], width, softness,
                              &out[i, a, b, 0])
    return result.reshape(means.shape[0], -1)
