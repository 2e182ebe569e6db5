"""What each character is to each tokeniser."""

import bisect
import string
import unicodedata

#: Kinds of character. Those from LETTER on make up words.
GAP = 0  # between tokens
EDGE = 1  # a gap at the end of a text, which some tokenisers take for a digit
SOLO = 2  # a token by itself
LETTER = 3
DIGIT = 4
MARK = 5  # joins the token before it, even a solo one
POINT = 6  # solo or a letter, as its neighbours decide
DASH = 7  # solo after a digit, and otherwise a letter

# Blocks of code points, each from its first to just past its last.
# fmt: off
_UNSPACED = (
    0x0E00, 0x10A0,  # Thai, Lao, Tibetan, Myanmar
    0x1780, 0x1800,  # Khmer
    0x1950, 0x1AB0,  # Tai Le, New Tai Lue, Buginese, Tai Tham
    0x1B00, 0x1B80,  # Balinese
    0x2E80, 0x3130,  # radicals, CJK punctuation, kana, Bopomofo
    0x3190, 0xA4D0,  # Han, Yi
    0xA980, 0xAA00,  # Javanese, Myanmar
    0xAA60, 0xAAE0,  # Myanmar, Tai Viet
    0xF900, 0xFB00,  # Han
    0xFE10, 0xFE20, 0xFE30, 0xFE70, 0xFF00, 0xFFF0,  # vertical, small, full-width and half-width forms
    0x17000, 0x18D80,  # Tangut, Khitan
    0x1AFF0, 0x1B300,  # kana, Nushu
    0x20000, 0x40000,  # Han
)
# What sacrebleu's zh sets apart in effect: it aims at Han past U+FFFF, and hits the symbols from U+2001.
_ZH = (
    0x2001, 0x2A6E, 0x2E80, 0x2FE0, 0x2FF0, 0x3040, 0x3100, 0x3130, 0x31A0, 0x31F0, 0x3200, 0x4DB6,
    0x4E00, 0x9FBC, 0xF900, 0xFA2E, 0xFA30, 0xFA6B, 0xFA70, 0xFADA, 0xFE10, 0xFE20, 0xFE30, 0xFE50,
    0xFF00, 0xFFF0,
)
# fmt: on

#: The full stops, commas and question marks of Armenian, Arabic, Indic scripts, Ethiopic and Mongolian.
_OTHER_STOPS = (
    "\u055d\u0589\u060c\u061b\u061f\u06d4\u0964\u0965\u1362\u1363\u1364\u1365\u1366\u1367\u1802\u1803"
)
#: The zero-width space, and Ethiopic's word space.
_OTHER_SPACES = "\u200b\u1361"


def for_spaces(character: str) -> int:
    return GAP if character.isspace() else LETTER


def for_13a(character: str) -> int:
    if character in string.digits:
        return DIGIT
    if character in string.punctuation:
        return {".": POINT, ",": POINT, "-": DASH, "'": LETTER}.get(character, SOLO)
    return for_spaces(character)


def for_zh(character: str) -> int:
    return SOLO if _is_in(_ZH, character) and not character.isspace() else for_13a(character)


def for_intl(character: str) -> int:
    import regex  # as in sacrebleu: it knows a later Unicode than Python does

    for category, kind in (("N", DIGIT), ("P", POINT), ("S", SOLO)):
        if regex.match(rf"\p{{{category}}}", character):
            return kind
    return for_spaces(character)


def for_bleu(character: str) -> int:
    if character.isspace() or character in _OTHER_SPACES:
        return GAP
    if _is_in(_UNSPACED, character):
        return _unspaced(character)
    return SOLO if character in _OTHER_STOPS else for_13a(character)


def for_chrf(character: str) -> int:
    return POINT if character in string.punctuation else for_spaces(character)


def for_ascii(character: str) -> int:
    return LETTER if character.isascii() and character.isalnum() else GAP


def for_rouge(character: str) -> int:
    category = unicodedata.category(character)
    is_in_word = category[0] in "LN" or category in ("Mn", "Mc")
    if _is_in(_UNSPACED, character) and (is_in_word or category == "Cn"):  # Han that is newer than Python
        return _unspaced(character)
    return LETTER if is_in_word else GAP


def _unspaced(character: str) -> int:
    return MARK if unicodedata.category(character)[0] == "M" else SOLO


def _is_in(blocks: tuple[int, ...], character: str) -> bool:
    return bisect.bisect(blocks, ord(character)) % 2 == 1
