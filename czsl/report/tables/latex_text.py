r"""Turns any text into LaTeX that pdflatex sets without a package.

A table is read by `\input` in the middle of a paper, where no package can be loaded. So each character takes the first
of these forms that exists:

1. Cyrillic letters are set in wncyr, a font of the AMS that every TeX installation has.
2. Accented Latin letters, Greek letters and symbols become the commands of LaTeX itself.
3. Any other character is printed as its code, such as [U+4E2D], and a comment in the file says so.
"""

import re
import unicodedata
from functools import cache
from itertools import groupby

_CYRILLIC_FONT = r"\usefont{U}{czslcyr}{m}{n}"
_CYRILLIC_DECLARATION = [
    "% The next two lines name the font of the Cyrillic letters.",
    r"\DeclareFontFamily{U}{czslcyr}{\hyphenchar\font=-1}%",
    r"\DeclareFontShape{U}{czslcyr}{m}{n}{<->wncyr10}{}%",
]
# The font keeps most Cyrillic letters in the places of Latin letters, and the other letters in its first 32 places.
_CYRILLIC = {
    **dict(zip("АБЦДЕФГХИЈКЛМНОПЧРСТУВЩШЫЗ", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", strict=True)),
    **dict(zip("абцдефгхијклмнопчрстувщшыз", "abcdefghijklmnopqrstuvwxyz", strict=True)),
    **{letter: rf"\symbol{{{place}}}" for place, letter in enumerate("ЊЉЏЭІЄЂЋњљџэієђћЮЖЙЁѴѲЅЯюжйёѵѳѕя")},
    "Ь": r"\symbol{94}",
    "Ъ": r"\symbol{95}",
    "ь": r"\symbol{126}",
    "ъ": r"\symbol{127}",
    "Ї": r"\accent32\symbol{4}",
    "ї": r"\accent32\symbol{61}",
    "Ў": r"\accent64 U",
    "ў": r"\accent64 u",
}

# These symbols come from the maths font. In many installations the text font's are bitmaps, which publishers refuse.
_MATHS = {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "±": r"$\pm$", "×": r"$\times$"}
# The commands that LaTeX defines without a package. pylatexenc also uses many others, which would stop pdflatex.
_BUILT_IN = """
    H b c d r t u v i j l L o O aa AA ae AE oe OE ss S P ensuremath
    textendash textemdash textquoteleft textquoteright textquotedblleft textquotedblright textellipsis textbullet
    textdegree textmu textperiodcentered textcopyright textregistered texttrademark textsterling texteuro
    textrightarrow textleftarrow textuparrow textdownarrow
"""
_BUILT_IN_MATHS = """
    alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi varpi rho varrho
    sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
    ell infty partial nabla sum prod in sim approx neq leq geq ast star circ cdot oplus otimes
    rightarrow leftarrow uparrow downarrow leftrightarrow
"""
_ONLY_IN_T1 = "k dh DH dj DJ ng NG th TH guillemotleft guillemotright quotedblbase"  # an encoding of LaTeX's fonts


def escaped(text: str) -> str:
    """Returns the LaTeX for `text`, on one line."""
    pieces = []
    for is_cyrillic, characters in groupby(_normalised(text), key=lambda character: character in _CYRILLIC):
        if is_cyrillic:
            # The empty braces stop the font from joining two letters, such as t and s, into another letter.
            letters = "{}".join(_CYRILLIC[letter] for letter in characters)
            pieces.append(f"{{{_CYRILLIC_FONT}{letters}}}")
        else:
            pieces += [_command(character) or rf"{_code(character)}\allowbreak{{}}" for character in characters]
    return "".join(pieces)


def preparations(text: str) -> list[str]:
    """Returns the lines that a file must start with if the file shows `text`."""
    characters = dict.fromkeys(_normalised(text))
    lines = []
    unknown = [character for character in characters if _lacks_font(character)]
    if unknown:
        codes = ", ".join(f"{character} as {_code(character)}" for character in unknown)
        lines.append(comment(f"pdflatex has no font for some characters, so the table shows {codes}."))
        lines.append(comment("To avoid these codes, repeat the comparison with other labels."))
    if characters.keys() & _CYRILLIC.keys():
        lines += _CYRILLIC_DECLARATION
    return lines


def printed_length(text: str) -> int:
    """Returns the number of characters that the paper shows for `text`."""
    return sum(len(_code(character)) if _lacks_font(character) else 1 for character in _normalised(text))


def _lacks_font(character: str) -> bool:
    return character not in _CYRILLIC and not _command(character)


def _code(character: str) -> str:
    return f"[U+{ord(character):04X}]"


def comment(text: str) -> str:
    return "% " + _normalised(text)


def _normalised(text: str) -> str:
    """Puts the text on one line, and joins each letter with its accent."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


@cache
def _command(character: str) -> str | None:
    """Returns the LaTeX for one character, or None if LaTeX cannot set the character without a package."""
    from pylatexenc.latexencode import unicode_to_latex

    if character in _MATHS:
        return _MATHS[character]
    if character == "|":
        return r"\textbar{}"
    latex: str = unicode_to_latex(character, unknown_char_policy="ignore", unknown_char_warning=False)
    if character.isascii():
        return latex if character.isprintable() else None
    commands = set(re.findall(r"\\([A-Za-z]+)", latex))
    if not latex or not commands.issubset(f"{_BUILT_IN} {_BUILT_IN_MATHS} {_ONLY_IN_T1}".split()):
        return None
    if commands.intersection(_ONLY_IN_T1.split()):
        return rf"{{\fontencoding{{T1}}\selectfont{latex}}}"
    if commands.intersection(_BUILT_IN_MATHS.split()) and "ensuremath" not in commands:
        return rf"\ensuremath{{{latex}}}"
    return latex
