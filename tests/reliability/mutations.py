"""Seeded damage to a file: to its bytes, and to the values that it holds."""

import re

_PIECES = (
    *(bytes([one]) for one in b"\"'\n\r\t\0 ,;|:.-/\\<>{}[]9\xff"),
    *b"0 -1 1e999 NaN null true [] {} [[1]] .. ../ ~x/ \\ud800 \\u0000 &#0; utf-16 hex".split(),
    *("\ufeff", "é", "\u0663", "²", "\u2028", "İ"),
    b'""',
    b'{"a":1}',
    b"9" * 30,
    b"9" * 5000,
    b"x" * 300,
    b"a/" * 2500,
    b"[" * 2000,
    b"\xff\xff\xff\x7f",
    bytes(4),
)


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        piece = chance.choice(_PIECES)
        piece = piece.encode() if isinstance(piece, str) else piece
        # Headers and directories lie at the ends.
        at = chance.randrange(min(len(data), chance.choice([64, 700, 1 << 30])) + 1)
        at = chance.choice([at, len(data) - at])
        match chance.randrange(10):
            case 0 | 1:
                data[at : at + 1] = chance.randbytes(1)
            case 2 | 3:  # in place, so that offsets still hold
                data[at : at + len(piece[:8])] = piece[:8]
            case 4:
                data[at:at] = piece
            case 5:
                del data[at : at + chance.choice([1, 4, 40, len(data)])]
            case 6:
                data[at:at] = data[chance.randrange(at + 1) : at]
            case _:
                pattern = chance.choice([rb"\w+", rb"[\w.]+", rb'"[^"\n]*"', rb"[^\n]+"])
                if spans := [found.span() for found in re.finditer(pattern, data)]:
                    data[slice(*chance.choice(spans))] = piece
    return bytes(data)
