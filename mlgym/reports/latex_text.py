"""Any text as LaTeX that pdfLaTeX, XeLaTeX and LuaLaTeX all compile, and that stays text."""

import re
import unicodedata
from contextlib import suppress

from mlgym.reports.typeset import printable

MACROS = {
    # The character, the name that is defined if pdfLaTeX can set it, and what to print otherwise.
    r"\mlgymchar": r"[3]{\ifdefined\Umathchar#1\else\ifcsname#2\endcsname#1\else#3\fi\fi}",
    # The character, its font in the package CJKutf8, and what to print without that package.
    r"\mlgymcjk": r"[3]{\ifdefined\Umathchar#1\else\ifdefined\CJK\begin{CJK}{UTF8}{#2}#1\end{CJK}\else#3\fi\fi}",
}

_GREEK = dict(
    zip(
        "αβγδεϵζηθϑικλμµνξπρστυφϕχψωΓΔΘΛΞΠΣΥΦΨΩ",
        """alpha beta gamma delta varepsilon epsilon zeta eta theta vartheta iota kappa lambda mu mu nu xi pi rho sigma
        tau upsilon varphi phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega""".split(),  # noqa: SIM905
        strict=True,
    )
)
_SIGNS = {"±": "pm", "×": "times", "≥": "geq", "≤": "leq", "≠": "neq", "≈": "approx", "∞": "infty", "ℓ": "ell"}
_SIGNS |= {"→": "to", "←": "leftarrow", "∈": "in", "√": "surd", "∑": "sum", "∂": "partial", "∇": "nabla"}
_SPELLINGS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would take them for its arguments
    "`": "{`}",  # it forms ligatures
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"−": "$-$", "–": "--", "—": "---", "…": r"\dots{}"},
    **{character: f"$\\{name}$" for character, name in (_GREEK | _SIGNS).items()},
    **{character: f"$_{digit}$" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")},
}
_EVERYWHERE = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
_NEEDS_T1 = "ðÐþÞąĄęĘįĮųŲǪǫđĐŋŊ«»‚„‹›˛"  # pdfLaTeX knows these, but its default encoding raises an error for them
_CJK_FONTS = {"gb2312": "gbsn", "big5": "bsmi", "shift_jis": "min", "euc_kr": "mj"}
_BREAKS = re.compile(r"(?<=[_/,.=])|(?<=[^\x00-\x7f])")


def latex_text(text: str, breakable: bool = False) -> str:
    """With `breakable`, a line may also break within a long word."""
    if breakable:
        parts = [part[start : start + 20] for part in _BREAKS.split(text) for start in range(0, len(part), 20)]
        return r"\hfil\allowbreak\hfilneg{}".join(map(latex_text, parts))  # such a line may stay short
    parts = re.split("-(?=-)", printable(unicodedata.normalize("NFC", text)))  # two hyphens would become a dash
    return "-{}".join("".join(map(_spelled, part)) for part in parts)


def _spelled(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if _EVERYWHERE.match(character):
        return character
    code = f"{{[}}U+{ord(character):04X}{{]}}"
    if unicodedata.east_asian_width(character) in "WF":
        for encoding, font in _CJK_FONTS.items():
            with suppress(UnicodeEncodeError):
                if len(character.encode(encoding)) == 2:
                    return rf"\mlgymcjk{{{character}}}{{{font}}}{{{code}}}"
    test = r"\encodingdefault\string\k" if character in _NEEDS_T1 else rf"u8:\detokenize{{{character}}}"
    return rf"\mlgymchar{{{character}}}{{{test}}}{{{code}}}"
