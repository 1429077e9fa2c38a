"""What tells the country of an issuer, for choosing among entities of one name."""

import re

from mlgym_extraction.names import Name

_PLACES = {
    "US": "delaware|i.r.s. employer|bond counsel|nyse|nasdaq",
    "GB": "(?<!new )england|london|united kingdom",
    "JE": "(?<!new )jersey",
    "BM": "bermuda|百慕達",
    "KY": "cayman|開曼",
    "IE": "ireland|dublin",
    "CA": "canada|ontario|toronto",
    "AU": "australia|abn ",
    "IN": r"india\b",
    "HK": "hong kong|香港",
    "MY": "malaysia",
    "LK": "sri lanka|colombo",
    "IT": "italy|italia",
    "DE": "germany|deutschland",
    "FR": "france|paris",
    "ES": "spain|espana|madrid",
    "NL": "netherlands|amsterdam",
    "LU": "luxembourg",
    "CH": "switzerland|zurich",
    "CI": "ivoire|abidjan",
    "AT": "austria|osterreich",
    "BE": "belgium|brussels",
    "SE": "sweden|stockholm",
    "NO": "norway|oslo",
    "DK": "denmark|copenhagen",
    "FI": "finland|helsinki",
    "PT": "portugal|lisbon",
    "BR": "brazil|brasil",
    "JP": "japan|tokyo",
    "SG": "singapore",
    "NZ": "new zealand",
    "ZA": "south africa|johannesburg",
}
# The legal forms that only a few countries have.
_HOMES = {
    "spa": "IT",
    "scpa": "IT",
    "ag": "DE AT CH LI",
    "kgaa": "DE",
    "nv": "NL BE CW",
    "bv": "NL BE CW",
    "ab": "SE FI LT",
    "asa": "NO",
    "oyj": "FI",
    "bhd": "MY BN",
}


def named_in(folded: str, language: str | None) -> set[str]:
    countries = {country for country, places in _PLACES.items() if re.search(places, folded)}
    return countries | ({language.upper()} if language in ("it", "de") else set())


def could_be_in(name: Name, country: str) -> bool:
    """False if the country does not have the name's legal form."""
    return not country or all(country in _HOMES[form].split() for form in name.forms if form in _HOMES)
