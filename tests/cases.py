"""Small inputs whose scores are known, each with the one thing that it shows."""

from typing import NamedTuple

INF = float("inf")
# Four points at 0, 1, 3 and 7 with k = 2, worked by hand.
LINE, LINE_KD, LINE_LOF = [0, 1, 3, 7], [3, 2, 3, 6], [11 / 12, 6 / 5, 11 / 12, 11 / 6]
PILE, PILE_KD = [0, 0, 0, 1, 2, 3, 20], [2, 2, 2, 1, 1, 2, 18]
DEGREE = 111_195.0802335329
ALONG_EQUATOR = [DEGREE * d for d in LINE_KD]


class Case(NamedTuple):
    points: list
    k_distance: list
    lof: list
    options: dict


def flat(points, k_distance, lof, k=2, **options):
    rows = [list(point) if isinstance(point, tuple) else [point] for point in points]
    return Case(rows, k_distance, lof, {"k": k, "metric": "euclidean", **options})


def globe(points, k_distance, lof, k=2):
    return flat(points, k_distance, lof, k, metric="haversine")


CASES = {
    "a line": flat(LINE, LINE_KD, LINE_LOF),
    "tiny units": flat([x * 1e-11 for x in LINE], [d * 1e-11 for d in LINE_KD], LINE_LOF),
    "a large offset": flat([1e9 + x for x in LINE], LINE_KD, LINE_LOF),
    "epoch microseconds": flat([1.7e15 + x for x in LINE], LINE_KD, LINE_LOF),
    "a constant column": flat([(x, 5) for x in LINE], LINE_KD, LINE_LOF),
    "a very far point": flat([0, 1, 3, 1e9], [3, 2, 3, 1e9 - 1], [*LINE_LOF[:3], 366_666_666]),
    "ties": flat([0, 2, 4, 5], [2, 2, 1, 1], [1, 1.5, 1, 1], k=1),
    "ties reversed": flat([5, 4, 2, 0], [1, 1, 2, 2], [1, 1, 1.5, 1], k=1),
    "ties that rounding hides": flat(
        [0.1, 0.3, 0.5, 0.6], [0.2, 0.2, 0.1, 0.1], [1, 1.5, 1, 1], k=1
    ),
    "a cross": flat(
        [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)],
        [1, *[2**0.5] * 4],
        [1.10819419, *[0.967456309] * 4],
    ),
    "a pile, distinct": flat(PILE, PILE_KD, [*[25 / 24] * 4, 13 / 14, 13 / 14, 35 / 3]),
    "a pile, collapse": flat(PILE, PILE_KD, [*[1] * 6, 35 / 3], duplicates="collapse"),
    "a pile, keep": flat(
        PILE, [0, 0, 0, 1, 1, 2, 18], [1, 1, 1, INF, 1.25, 1.25, 35 / 3], duplicates="keep"
    ),
    "one location, keep": flat([5] * 4, [0] * 4, [1] * 4, duplicates="keep"),
    "simplified": flat(LINE, LINE_KD, [1.25, 2 / 3, 1.25, 2.5], method="simplified"),
    "loop": flat(
        [*LINE, 20],
        [*LINE_KD, 17],
        [0.0222116256, 0, 0.0900396973, 0.379173445, 0.680679658],
        method="loop",
    ),
    "the equator": globe([(0, x) for x in LINE], ALONG_EQUATOR, LINE_LOF),
    "the antimeridian": globe(
        [(0, 179.7), (0, 179.8), (0, 180), (0, -179.6)], [d / 10 for d in ALONG_EQUATOR], LINE_LOF
    ),
    "longitudes up to 360": globe([(0, 359), (0, 0), (0, 2), (0, 6)], ALONG_EQUATOR, LINE_LOF),
    "359.9 is -0.1": globe(
        [(10, x) for x in (-0.1, 359.9, 1, 3, 7)],
        [339466.66, 339466.66, 219011.219, 339466.66, 657025.6],
        [0.96057363, 0.96057363, 1.13414575, 0.96057363, 1.72107315],
    ),
    "180 is -180": globe(
        [(10, x) for x in (180, -180, 179, 177, 170)],
        [328516.199, 328516.199, 219011.219, 328516.199, 985521.368],
        [0.962963105, 0.962963105, 1.12499946, 0.962963105, 2.83326957],
    ),
    "a pole": globe(
        [(90, 0), (90, 120), (89, 0), (88, 90), (80, -90)],
        [222390.16, 222390.16, 248629.658, 248629.658, 1117440.44],
        [1.0252275, 1.0252275, 0.975692335, 0.975692335, 4.70157903],
    ),
    "converging meridians": globe(
        [(80, 0), (80, 2), (81, 0), (80, 7)],
        [38615.7446, 38615.7446, DEGREE, 96514.4066],
        [1, 1, 2.87952702, 2.49935376],
        k=1,
    ),
    "antipodes": globe(
        [(0, 0), (0, 1), (0, 180)],
        [180 * DEGREE, 179 * DEGREE, 180 * DEGREE],
        [719 / 720, 360 / 359, 719 / 720],
    ),
    "a swapped row": globe(
        [(48.1, 11.5), (48.11, 11.52), (48.13, 11.51), (48.12, 11.55), (11.53, 48.12)],
        [3417.46099, 2344.5169, 3170.34017, 3170.34017, 5295294.81],
        [0.959726789, 1.16893904, 0.905775419, 0.942680401, 1739.25044],
    ),
    "bad rows": globe(
        [(0, 0), (None, 2), (0, 1), (0, 3), (95, 3), (0, 7)],
        [3 * DEGREE, None, 2 * DEGREE, 3 * DEGREE, None, 6 * DEGREE],
        [11 / 12, None, 6 / 5, 11 / 12, None, 11 / 6],
    ),
}
