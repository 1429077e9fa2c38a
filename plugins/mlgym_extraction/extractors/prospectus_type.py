"""What a prospectus offers."""

from mlgym_extraction import classifier
from mlgym_extraction.cues import Cues, Opening
from mlgym_extraction.graph import Field, Found, extractor
from mlgym_extraction.pdf.document import Document

TYPES = ["debt", "debt_supplement", "equity_ipo", "equity_non_ipo", "fund"]
_DEBT = Cues(
    {
        r"\b(bonds?|notes|debentures|sukuk|certificates of participation)\b(?! fund| index| etf| portfolio)"
        r"|official statement|base prospectus|debt (issuance|securities)|anleihe|schuldverschreibung|obligations"
        r"|obbligazion|债券|債券|票据|صكوك": 0.8
    },
    """the bonds, the notes, bond counsel, principal amount, maturity, denomination, indenture, redemption, coupon,
    noteholder, bondholder, paying agent, interest payment, senior notes, book-entry, 债券, 票面利率, 本息, 评级""",
)
_SUPPLEMENT = Cues(
    {
        r"term ?sheet|final terms|indicative terms|pricing supplement|prospectus supplement|supplement(al|ary)? "
        r"(no\.|dated|to |prospectus|offering)|endgultige bedingungen|nachtrag|conditions definitives"
        r"|condizioni definitive|structured (product|note)|auto-?call|reverse convertible|phoenix": 1.0
    },
    "calculation agent, trade date, strike, barrier, underlying, valuation date, observation date, initial fixing",
)
_EQUITY = Cues(
    {r"(equity|ordinary|new|offer) shares|common (stock|shares)|depositary shares|aktien|股票|股份|招股|供股|سهم": 0.7},
    """equity shares, ordinary shares, common stock, per share, offer shares, new shares, selling shareholder,
    selling stockholder, share capital, offer for sale, over-allotment, face value, issue shares,
    每股, 股份, 股票, سهم""",
)
_FIRST_OFFER = Cues(
    {r"initial public offer|\bipo\b|red herring|global offering|首次公[开開]|全球[发發]售|招股|borsengang": 0.6},
    """initial public offer, first public, no public market, no formal market, no prior market, red herring, ipo,
    in conjunction with the listing, in conjunction with our listing, fresh issue, public issue,
    首次公开, 招股, الطرح""",
)
_LATER_OFFER = Cues(
    {
        r"rights (issue|offer)|letter of offer|open offer|entitlement offer|follow-on|further public offer"
        r"|secondary offering|prospectus supplement|institutions placement|capital increase|bezugsangebot"
        r"|kapitalerhohung|augmentation de capital|aumento di capitale"
        r"|供股|配股|增[发發]|特定对象|حقوق (ال)?ا?ٔ?ولوية": 1.0
    },
    """rights issue, rights shares, last reported sale, closing price, nil-paid, nil paid, renounce, record date,
    existing shareholders, is listed on, are listed on, 供股, 配股, 未繳股款""",
)
_FUND = Cues(
    {
        r"\b(funds?|etfs?|sicav|ucits|icvc|oeic|unit trusts?|fonds|fondo|fundo)\b|summary prospectus|\b497k?\b"
        r"|scheme information|基金": 0.7
    },
    """the fund, investment objective, net asset value, sub-fund, management fee, portfolio turnover, ucits, ticker,
    statement of additional information, investment adviser, unitholder, collective investment, share class,
    operating expenses, investment strateg, mutual fund, variable capital, fund summar, investment company, 基金,
    cotas, cotista, fundo de investimento, participaciones, teilfonds, compartiment, valeur liquidative""",
)


def evidence(document: Document) -> dict[str, float]:
    opening = Opening.of(document)
    debt, supplement, equity, first, later, fund = (
        cues.title(opening) + cues.words(opening)
        for cues in (_DEBT, _SUPPLEMENT, _EQUITY, _FIRST_OFFER, _LATER_OFFER, _FUND)
    )
    # A supplement's title decides between two kinds of debt, and says nothing against shares or funds.
    is_supplement = _SUPPLEMENT.title(opening) > 0.7 or supplement > 0.9
    debt = max(debt, supplement - 0.3 * (equity > 1 or fund > 1))
    equity += 0.3 * max(first, later - supplement)
    return {
        "debt": debt * (0.5 if is_supplement else 1),
        "debt_supplement": debt * (1 if is_supplement else 0.5),
        "equity_ipo": equity * (1 if first + 0.3 >= later else 0.5),
        "equity_non_ipo": equity * (0.5 if first + 0.3 >= later else 1),
        "fund": fund,
    }


@extractor("prospectus_type", when={"document_type": "prospectus"})
def prospectus_type(document: Document, found: Found) -> Field | None:
    scores = evidence(document)
    if not any(scores.values()):
        return None
    return Field(*classifier.classify("prospectus_type", scores, document.settings.weights), document.opening[0])
