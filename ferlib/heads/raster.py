"""A z-buffer in NumPy: which triangle is nearest at each pixel, and where inside it.

The usual three loops (each triangle, each row it crosses, each pixel in that row) are unrolled
into arrays by `_expand_ranges`. Points are (x right, y down, z towards the camera), x and y in
pixels, and pixel (0, 0) has its centre at (0.5, 0.5).
"""

from dataclasses import dataclass

import numpy as np

from ferlib.heads.shading import normalise

NEXT, PREVIOUS = [1, 2, 0], [2, 0, 1]  # of a triangle's corners, or of the three axes


@dataclass(frozen=True)
class Fragments:
    """The P pixels that a mesh covers."""

    pixel: np.ndarray  # (P,) row * size + column
    corners: np.ndarray  # (3, P) the vertices of the triangle seen there
    weights: np.ndarray  # (3, P) barycentric coordinates

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Interpolate (C, N) values at the vertices over the pixels, as (C, P)."""
        result = np.empty((len(values), len(self.pixel)), values.dtype)
        for channel, out in zip(values, result, strict=True):
            at_corners = channel.take(self.corners, mode="wrap")  # wrap skips a slow bounds check
            np.einsum("kp,kp->p", at_corners, self.weights, out=out)
        return result


def rasterise(
    points: np.ndarray, triangles: np.ndarray, size: int, two_sided: np.ndarray | bool = False
) -> Fragments:
    """Rasterise triangles on a square image. Back faces are culled unless `two_sided`."""
    x, y = (points[:2] - 0.5).take(triangles, axis=1)
    area = _compute_signed_area(x, y)
    top, bottom = _ceil_to_pixel(y.min(0), size), _ceil_to_pixel(y.max(0), size)
    has_pixels = (top < bottom) & (_ceil_to_pixel(x.min(0), size) < _ceil_to_pixel(x.max(0), size))
    drawn = np.flatnonzero(has_pixels & ((area < -1e-6) | (two_sided & (area > 1e-6))))
    top_down = np.argsort(y.take(drawn, 1), axis=0), drawn
    triangles, x, y = triangles[top_down], x[top_down], y[top_down]

    # A span is the stretch of one row that lies inside one triangle.
    triangle, row = _expand_ranges(top[drawn], bottom[drawn])
    left, right = (_ceil_to_pixel(end, size) for end in _compute_span_ends(x, y, triangle, row))

    # The weights of corners 1 and 2 are zero at corner 0, and change linearly from there.
    area = _compute_signed_area(x, y)
    per_column = (np.stack([y[2] - y[0], y[0] - y[1]]) / area).take(triangle, 1)
    per_row = (np.stack([x[0] - x[2], x[1] - x[0]]) / area).take(triangle, 1)
    start = per_column * (left.astype(np.float32) - x[0].take(triangle))
    start += per_row * (row.astype(np.float32) - y[0].take(triangle))

    # So does the depth, which decides between the spans that cover the same pixel.
    z = points[2].take(triangles).take(triangle, 1)
    depth_deltas = z[1:] - z[0]
    span, offset = _expand_ranges(np.zeros_like(left), right - left)
    pixel = (row * size + left).take(span) + offset
    offset = offset.astype(np.float32)
    depth = (z[0] + (start * depth_deltas).sum(0)).take(span)
    depth += offset * (per_column * depth_deltas).sum(0).take(span)

    nearest = _resolve_depth(pixel, depth, size)
    span = span.take(nearest)
    second, third = start.take(span, 1) + offset.take(nearest) * per_column.take(span, 1)
    return Fragments(
        pixel=pixel.take(nearest),
        corners=triangles.take(triangle.take(span), 1),
        weights=np.stack([1 - second - third, second, third]),
    )


def compute_surface_depth(
    points: np.ndarray, triangles: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """The z of the nearest surface at a few exact (x, y) `queries`; -inf where there is none."""
    x, y, z = points.take(triangles, axis=1)
    spans_row = (y.min(0) <= queries[1, :, None]) & (queries[1, :, None] <= y.max(0))
    query, triangle = np.divmod(np.flatnonzero(spans_row), triangles.shape[1])
    across = queries[0].take(query)
    is_candidate = (x.min(0).take(triangle) <= across) & (across <= x.max(0).take(triangle))
    query, triangle = query[is_candidate], triangle[is_candidate]

    # Barycentric coordinates: a corner's weight is the area of the sub-triangle opposite it.
    x, y = x[:, triangle] - queries[0, query], y[:, triangle] - queries[1, query]
    areas = x[NEXT] * y[PREVIOUS] - y[NEXT] * x[PREVIOUS]
    inside = (areas * areas.sum(0) >= 0).all(0) & (areas.sum(0) != 0)
    areas, z = areas[:, inside], z[:, triangle[inside]]
    depth = np.full(queries.shape[1], -np.inf)
    np.maximum.at(depth, query[inside], (areas * z).sum(0) / areas.sum(0))
    return depth


def compute_vertex_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return each vertex's unit normal: the area-weighted mean over its triangles."""
    corners = vertices.take(triangles, axis=1)
    a, b = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    face_normals = np.tile(a[NEXT] * b[PREVIOUS] - a[PREVIOUS] * b[NEXT], 3)
    sums = [np.bincount(triangles.ravel(), axis, vertices.shape[1]) for axis in face_normals]
    return normalise(np.array(sums, np.float32))


def _compute_signed_area(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Twice each triangle's area, negative if it faces the camera."""
    return (x[1] - x[0]) * (y[2] - y[0]) - (y[1] - y[0]) * (x[2] - x[0])


def _ceil_to_pixel(position: np.ndarray, size: int) -> np.ndarray:
    return np.ceil(position).clip(0, size).astype(np.intp)


def _expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, value) with value in range(starts[i], stops[i])."""
    ends = np.cumsum(stops - starts)
    # The result of np.repeat, which is slower on short runs.
    range_index = np.cumsum(np.bincount(ends)[:-1])
    return range_index, np.arange(len(range_index)) + (stops - ends).take(range_index)


def _compute_span_ends(
    x: np.ndarray, y: np.ndarray, triangle: np.ndarray, row: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each row enters and leaves its triangle, whose corners are sorted top to bottom.

    Both triangles that share an edge follow it from the same end, so no gap opens between them.
    """
    height = row.astype(np.float32)

    def intersect_edge(upper: int, lower: int) -> np.ndarray:
        slope = (x[lower] - x[upper]) / np.maximum(y[lower] - y[upper], 1e-12)
        return x[upper].take(triangle) + (height - y[upper].take(triangle)) * slope.take(triangle)

    long_side = intersect_edge(0, 2)
    short_sides = np.where(height < y[1].take(triangle), intersect_edge(0, 1), intersect_edge(1, 2))
    return np.minimum(long_side, short_sides), np.maximum(long_side, short_sides)


def _resolve_depth(pixel: np.ndarray, depth: np.ndarray, size: int) -> np.ndarray:
    """The z-buffer itself: the index of the nearest candidate for each covered pixel."""
    z_buffer = np.full(size * size, -np.inf, depth.dtype)
    np.maximum.at(z_buffer, pixel, depth)
    in_front = np.flatnonzero(depth == z_buffer.take(pixel))
    nearest = np.full(size * size, -1, np.int32)
    nearest[pixel.take(in_front)] = in_front
    return nearest[nearest >= 0].astype(np.intp)
