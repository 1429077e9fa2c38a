import gzip
import re
import zipfile
from datetime import date

import pytest

import mlgym
from mlgym_extraction import DocumentError, Field, Pipeline, Settings, extractor, lei_list
from mlgym_extraction.dates import find_dates
from mlgym_extraction.extractors.lei import is_lei, nearest
from mlgym_extraction.text import fold, tidy
from support.outside import ROOT
from support.pdfs import PROSE, annual_report, pdf, sec_cover

BONDS = """OFFICIAL STATEMENT
In the opinion of Bond Counsel, interest on the Bonds is exempt from tax. {}
$4,200,000
CITY OF ELMFORD, OHIO
GENERAL OBLIGATION BONDS, SERIES 2019
The Bonds are issued under an Indenture dated as of March 1, 2019, for delivery on or about April 2, 2019.
The date of this Official Statement is March 14, 2019."""
SHARES = (
    "PROSPECTUS\nTailspin Toys Limited\n{} of 5,000,000 ordinary shares at an offer price of 2 pounds per share\n{}"
)


def test_an_annual_report(values):
    assert values(annual_report()) == {
        "language": "en",
        "document_type": "financial_report",
        "report_type": "year_end",
        "fiscal_year": 2021,
        "issuer": "NORTHWIND TRADERS, INC.",
        "lei": "529900AAAAAAAAAAAA01",
    }


def test_a_bond_prospectus(values):
    assert values(pdf(BONDS.format(""))) == {
        "language": "en",
        "document_type": "prospectus",
        "prospectus_type": "debt",
        "rule_144a": False,
        "filing_date": "2019-03-14",
        "issuer": "CITY OF ELMFORD, OHIO",
        "lei": "529900AAAAAAAAAAAA04",
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BONDS.format("They are sold only to qualified institutional buyers under Rule 144A."), {"rule_144a": True}),
        (
            "Summary Prospectus dated May 1, 2020\nContoso® Income Fund\nIts manager is Fabrikam Management Company.\n"
            "The Fund may invest in securities that are "
            "sold to qualified institutional buyers under Rule 144A, in line with its investment objective.",
            {"prospectus_type": "fund", "rule_144a": False, "issuer": "Contoso Income Fund", "lei": None},
        ),
        (
            SHARES.format("Initial public offering", "This prospectus is dated 3rd June 2018"),
            {"prospectus_type": "equity_ipo", "filing_date": "2018-06-03", "issuer": "Tailspin Toys Limited"},
        ),
        (SHARES.format("Rights issue", "June 2018"), {"prospectus_type": "equity_non_ipo", "filing_date": None}),
        (
            "Final Terms dated 5 May 2022\nIssuer: Contoso Finance B.V.\nThe Notes are issued under the Base "
            "Prospectus dated 1 July 2021, and the Calculation Agent is the guarantor.",
            {"prospectus_type": "debt_supplement", "filing_date": "2022-05-05", "issuer": "Contoso Finance B.V."},
        ),
        (
            "Northwind Reports Second Quarter Results\nNorthwind Traders, Inc. (NYSE: NWT) today announced that the "
            "income for the three months ended June 30, 2021 is in line with its guidance.",
            {"document_type": "adhoc", "lei": "529900AAAAAAAAAAAA01"},
        ),
        (
            "Fabrikam AG\nNachhaltigkeitsbericht 2020\nWas wir für das Klima und die Lieferkette tun.",
            {"language": "de", "document_type": "non_financial_report", "fiscal_year": 2020, "issuer": "Fabrikam AG"},
        ),
        (
            "Litware S.A.\nRapport d'activité au 30 septembre 2023\nLe chiffre d'affaires et le résultat net sont en "
            "hausse par rapport au 30 septembre 2022.",
            {"language": "fr", "report_type": "q3", "fiscal_year": 2023},
        ),
        (
            "WINGTIP HOTELS PLC\nInterim Financial Statements\nFor the nine months ended 31st December 2022",
            {"report_type": "q3", "issuer": "WINGTIP HOTELS PLC"},
        ),
    ],
    ids=["144a", "fund", "ipo", "rights", "terms", "release", "german", "french", "march"],
)
def test_kinds_of_document(values, text, expected):
    found = values(pdf(text))
    assert {name: found.get(name, "absent") for name in expected} == expected


@pytest.mark.parametrize(
    ("end", "statement", "expected"),
    [
        ("March 31, 2021", "Three Months Ended", ("q1", 2021)),
        ("December 31, 2021", "Three Months Ended Six Months Ended", ("half_year", 2022)),
        ("October 30, 2021", "13 Weeks Ended 39 Weeks Ended, in fiscal 2021", ("q3", 2021)),
        ("October 30, 2021", "13 Weeks Ended 39 Weeks Ended, in fiscal 2022", ("q3", 2022)),
        ("October 3, 2021", "Fiscal Nine Months Ended", ("q3", 2021)),
    ],
)
def test_quarters_and_years_are_the_issuers(values, end, statement, expected):
    found = values(pdf(sec_cover("10-Q", f"For the quarterly period ended {end}"), PROSE, statement + "\n" + PROSE))
    assert (found["report_type"], found["fiscal_year"]) == expected


def test_an_issuer_without_a_legal_name_is_the_commonest_proper_noun(values):
    text = "Sustainability Report 2020\n" + "This is what the people of Litware did for the climate. " * 6
    assert values(pdf(text))["issuer"] == "Litware"


@pytest.mark.parametrize(
    ("brand", "later", "expected"),
    [
        ("Litware", "Published by Litware Holdings A/S, which owns Litware Finance Ltd.", "Litware Holdings A/S"),
        ("Litware", "We sold Litware Finance Ltd. in May.", "Litware"),
        ("Litware", sec_cover("10-K", "For the year 2020", "Fabrikam Brands, Inc."), "Fabrikam Brands, Inc."),
        ("CWM", "© Contoso Water and Mining, Inc. All rights reserved.", "Contoso Water and Mining, Inc."),
    ],
    ids=["imprint", "subsidiary", "form", "acronym"],
)
def test_a_legal_name_is_found_far_behind_the_brand(values, brand, later, expected):
    cover = "Sustainability Report 2020\n" + f"This is what the people of {brand} did for the climate. " * 6
    assert values(pdf(cover, *[PROSE] * 40, later))["issuer"] == expected


def test_an_issuer_may_share_a_word_with_an_auditor_or_rating_agency(values):
    text = "Contoso & Fitch Co.\nSustainability Report 2020\nAssured by Ernst & Young Limited\n" + PROSE
    assert values(pdf(text))["issuer"] == "Contoso & Fitch Co."


@pytest.mark.parametrize(
    ("others", "month"),
    [("", 4), ("and 12/31/2020", 3), ("$5 on May 1, 2020", 3), ("$5 on May 1, 2020 and 31/12/2020", 4)],
)
def test_a_date_in_digits_is_read_like_the_others_on_its_page(others, month):
    assert find_dates(fold(f"Dated 03/04/2021 {others}"))[0].date.month == month


@pytest.mark.parametrize("text", [PROSE, PROSE + "We thank the guarantor, and talk of waste and the climate."])
def test_the_informer_rejects_what_is_none_of_the_four(values, text):
    assert values(pdf(text * 3)) == {"language": "en", "document_type": "other"}


@pytest.mark.parametrize(
    "text",
    [
        "October 23, 2021",
        "Oct. 23rd, 2021",
        "23. Oktober 2021",
        "23 de octubre de 2021",
        "23/10/2021",
        "10/23/2021",
        "2021-10-23",
        "2021 年 10 月 23 日",
        "二 零 二 一 年 十 月 二 十 三 日",
    ],
)
def test_dates(text):
    assert [mention.date for mention in find_dates(fold(tidy(f"x {text} x 31 June 2021")))] == [date(2021, 10, 23)]


GOLDEN_COPY = """LEI,Entity.LegalName,Entity.LegalAddress.Country,Registration.RegistrationStatus
A,"THE CONTOSO COMPANY",US,ISSUED
B,Contoso Fund II,US,ISSUED
C,Société Générique S.A.,FR,LAPSED
D,"Contoso Company",US,DUPLICATE
E,P&Q Holdings Limited,GB,ISSUED
F,Zed AG,DE,ISSUED
H,"BANCA ESEMPIO SOCIETA' COOPERATIVA PER AZIONI IN BREVE ESEMPIO",IT,ISSUED
I,"Tailspin, Inc.",US,ISSUED
G,北方贸易有限公司,CN,ISSUED
"""


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "zip"])
def test_names_are_matched_in_the_golden_copy(save, suffix):
    path = save(gzip.compress(GOLDEN_COPY.encode()) if "gz" in suffix else GOLDEN_COPY.encode(), f"lei.{suffix}")
    if suffix == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("golden.csv", GOLDEN_COPY)
    expected = {"Contoso Co.": "A", "Contoso Fund III": "", "SOCIETE GENERIQUE SA": "C", "Société Générigue S.A.": "C"}
    expected |= {"P & Q Holdings Ltd.": "E", "Zed AG": "F", "Zed Inc.": "", "北方贸易有限公司": "G"}
    expected |= {"Banca Esempio S.C.p.A.": "H", "tailspin.com, inc.": "I"}
    entities = lei_list.load(str(path))
    assert {name: "".join(match.entity.lei for match in nearest(name, entities)) for name in expected} == expected


def test_namesakes_in_a_full_list_do_not_stand_in_for_the_issuer(save):
    rows = ["A,Fabrikam Aktiengesellschaft,DE", "B,FABRIKAM,BE", "C,fabrikam/balanced,AT", "D,Fabrikam AG,FR"]
    rows += ["E,LITWARE - RETE IDRICA SOCIETA' PER AZIONI,IT", "F,Litware,FR", "G,Litware Corporation,US"]
    rows += [f"X,Fabrikam A{number},DE" for number in range(200)]
    path = str(save("\n".join(["lei,name,country", *rows]).encode(), "namesakes.csv"))
    for name, code in {"Fabrikam AG": "A", "Litware S.p.A.": "E"}.items():
        assert [match.entity.lei for match in nearest(name, lei_list.load(path))] == [code]
    text = "Sustainability Report 2020\n" + "This is what the people of Litware did for the climate. " * 6
    for place, code in {"": None, "Its home is in delaware.": "G"}.items():
        assert Pipeline(Settings(lei=path)).extract(save(pdf(text + place)))["fields"]["lei"]["value"] == code


def test_a_seal_that_is_read_as_letters_is_not_the_issuer(values):
    assert values(pdf(BONDS.replace("\nCITY", "\nxqy\nCITY")))["issuer"] == "CITY OF ELMFORD, OHIO"


def test_equal_names_give_no_lei_and_a_printed_one_needs_no_list(save):
    twins = save(b"lei,name,country\nA,Northwind Traders Inc,US\nB,Northwind Traders Inc.,US\n", "twins.csv")
    assert Pipeline(Settings(lei=str(twins))).extract(save(annual_report()))["fields"]["lei"]["value"] is None
    (code,) = filter(is_lei, (f"529900AAAAAAAAAAAA{check:02}" for check in range(2, 99)))
    assert int("529900" + "10" * 12 + code[-2:]) % 97 == 1
    assert Pipeline().extract(save(pdf(BONDS.format(f"LEI: {code}"))))["fields"]["lei"]["value"] == code
    guaranteed = pdf(BONDS.format(f"Guarantor's LEI: {code}"))
    assert Pipeline().extract(save(guaranteed))["fields"]["lei"]["value"] is None


def test_the_manuals_extractor_runs_under_its_condition(save, values):
    code = re.search(r"```python\n(# isin.py.*?)```", (ROOT / "docs/extraction.md").read_text(), re.DOTALL)[1]
    plugins = [str(save(code.encode(), "isin.py"))]
    assert values(pdf(BONDS.format("ISIN US0000000002")), plugins=plugins)["isin"] == "US0000000002"
    assert "isin" not in values(annual_report(), plugins=plugins)


def test_mistakes_in_extractors_are_named(save):
    with pytest.raises(mlgym.InputError, match="exists already"):
        extractor("lei")(lambda document, found: None)
    extractor("a")(lambda document, found: Field("x", 7, 1))
    with pytest.raises(DocumentError, match=r"'a' failed.*confidence from 0 to 1"):
        Pipeline().extract(save(annual_report()))
    extractor("b", needs=["c"])(lambda document, found: None)
    with pytest.raises(mlgym.InputError, match="no field 'c'"):
        Pipeline()
    extractor("c", when={"b": 1})(lambda document, found: None)
    with pytest.raises(mlgym.InputError, match="in a circle"):
        Pipeline()
