"""The language, by its script and its commonest words. A rule, since most languages have one labelled document."""

import re
from collections import Counter

from mlgym_extraction.graph import Field, Found, extractor
from mlgym_extraction.pdf.document import Document

_COMMON_WORDS = {
    "en": "the of and to in for is that by with are as on or this from be at which its year total report our net",
    "de": "der die und das den von mit des im fur auf ist dem nicht eine zu werden zum sich oder bei aus wir bericht",
    "fr": "le la les de des du et en au aux pour par sur une est dans qui que avec sont resultat exercice autres",
    "es": "el la los las de del en que por con para una se al es su como sus este informe ejercicio ha",
    "it": "il la di del della dei delle che per con una le gli al alla nel nella sono degli dell dal gruppo",
    "pt": "de do da dos das em que para com os uma nao no na ao pelo pela ou sao relatorio exercicio",
    "nl": "de het een van en in op voor met zijn dat te door aan bij wordt worden niet ook naar",
    "sv": "och att det som av for med till pa ar har inte ett om fran vid samt under bolaget",
    "da": "og af til er med pa som det ikke har fra ved blev selskabet efter vaere",
    "no": "og av til er med pa som det ikke har fra ved ble selskapet etter vaere",
    "fi": "ja on ei etta oli ovat seka tai myos kanssa mukaan joka vuoden euroa yhtion",
    "pl": "na sie do nie jest oraz przez od dla ze roku lub za po spolki dnia",
    "cs": "na se je ze pro ve jsou nebo ke za od roku spolecnosti ktere podle",
    "tr": "ve bir bu ile icin olarak olan veya gore tarihinde sirket uzere daha",
    "id": "dan yang di untuk dengan dari pada dalam ini atau tahun tidak oleh adalah",
    "ro": "si de la in cu din pentru care este pe sau sunt ale prin",
}
_LANGUAGES_OF: dict[str, list[str]] = {}
for _language, _words in _COMMON_WORDS.items():
    for _word in _words.split():
        _LANGUAGES_OF.setdefault(_word, []).append(_language)

# Each script's language, and how many common words one of its characters is worth.
_SCRIPTS = {
    "zh": ("[\u4e00-\u9fff]+", 0.25),
    "ja": ("[\u3040-\u30ff]+", 1.5),
    "ko": ("[\uac00-\ud7af\u1100-\u11ff]+", 0.15),
    "ar": ("[\u0621-\u064a]+", 0.08),
    "he": ("[\u05d0-\u05ea]+", 0.08),
    "ru": ("[\u0430-\u044f]+", 0.06),
    "el": ("[\u03b1-\u03c9]+", 0.06),
    "th": ("[\u0e01-\u0e5b]+", 0.06),
    "hi": ("[\u0900-\u097f]+", 0.06),
}
_WORD = re.compile("[a-z]{2,}")


@extractor("language")
def language(document: Document, found: Found) -> Field | None:
    if not document.opening:
        return None
    text = " ".join(document.folded(page)[:4000] for page in document.opening)
    scores: dict[str, float] = dict.fromkeys(_COMMON_WORDS, 0.0)
    for word, count in Counter(_WORD.findall(text)).items():
        for name in _LANGUAGES_OF.get(word, ()):
            scores[name] += count / len(_LANGUAGES_OF[word]) ** 0.5
    if not text.isascii():
        scores |= {name: worth * len("".join(re.findall(script, text))) for name, (script, worth) in _SCRIPTS.items()}
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    if scores[best] < 1.5:
        return None
    return Field(best, scores[best] / (scores[best] + scores[second] / 2 + 1), document.opening[0])
