"""Escapes names for LaTeX and for file paths."""

import re

_SPECIAL_CHARACTERS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)
_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi "
    "pi rho sigma tau varphi chi psi omega Delta Sigma Omega"
)
_GREEK_LETTERS = {
    ord(letter): f"$\\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστφχψωΔΣΩ", _GREEK_NAMES.split(), strict=True)
}
"""pdfLaTeX rejects Greek letters in text mode."""


def escape_latex(name: str) -> str:
    r"""Return LaTeX that prints ``name``.

    >>> print(escape_latex("a_b&c%"), escape_latex("[1] x--y"))
    a\_b\&c\% {[}1] x-{}-y
    """
    text = re.sub("-(?=-)", "-{}", name.translate(_SPECIAL_CHARACTERS).translate(_GREEK_LETTERS))
    # The preceding row's \\ would parse a leading [ or * as its argument.
    return re.sub(r"^\s*([\[*])", r"{\1}", text)


def escape_file_name(name: str) -> str:
    """Percent-encode characters that are not portable, hide the file or leave its directory.

    >>> escape_file_name("car/van"), escape_file_name("../a:b"), escape_file_name("..")
    ('car%2Fvan', '%2E.%2Fa%3Ab', '%2E%2E')
    """
    unsafe_pattern = r'^\.|[%<>:"/\\|?*\0-\x1f]|[. ]$'
    return re.sub(unsafe_pattern, lambda match: f"%{ord(match[0]):02X}", name) or "%"
